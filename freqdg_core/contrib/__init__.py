"""Your own methods: one file each, with a class named `Method`. See docs/own-model.md."""
