profile: demo  # one of `profiles` below; `make PROFILE=quick` edits this line and runs

# Train only the runs whose names match, such as ["pacs_photo_*"]. `freqdg runs` lists the names.
only: []
ablate_on: reid  # reid, as the paper does, or pacs
own_folder: null  # a <domain>/<class>/<picture> folder to compare the methods on, in place of PACS

compute:
  workers: null  # runs at once on each device; null chooses
  slurm: null  # such as {slurm_partition: gpu, gpus_per_node: 1, timeout_min: 240}

# A run's settings are its recipe, then its method, then its profile. docs/settings.md has each one.
recipes:
  fd:  # single-source PACS
    optimizer: adam
    lr: 0.0001
    schedule: cosine
    epochs: 100
    batch: 32
    crop: 0.8
    jitter: 0.4
    hue: 0.1
    greyscale: 0.1
    score_bands: true
    filters: textbook  # these three also make the slices on which ERM is trained and scored
    filter_input: pixels
    slice_scaling: magnitude-rescale
  dff:  # leave-one-out PACS
    optimizer: sgd
    lr: 0.001
    new_lr_scale: 10  # at 1, the masks stay as they were drawn
    weight_decay: 0.0001
    schedule: step
    milestones: [0.8]
    steps: 3500
    batch: 32
    crop: 0.8
    greyscale: 0.1
    start: fade
    fade: 0.5
  office-home:  # these change the dff recipe
    steps: 3000
  reid:
    objective: reid
    depth: 50
    last_stride: 1
    size: [384, 128]
    optimizer: adam
    lr: 0.00035
    weight_decay: 0.0005
    schedule: cosine
    warmup: 0.1
    epochs: 60
    batch: 128
    shots: 16
    shift: 0.06
    jitter: 0.15
    checkpoint: last
    start: fade
    fade: 0.3
    label_smoothing: 0.1
    triplet_weight: 1.0
    arcface_weight: 0.05
    arcface_scale: 64
    arcface_margin: 0.5
    circle_weight: 0.01
    circle_scale: 128
    circle_margin: 0.25
  imagenet:
    pretrained: false
    start: scratch
    optimizer: sgd
    lr: 0.4
    weight_decay: 0.0001
    schedule: step
    milestones: [0.33333, 0.66667, 0.88889]  # epochs 30, 60 and 80
    warmup: 0.05556  # five epochs
    epochs: 90
    batch: 1024
    micro_batch: 128
    centre_crop: true
    jitter: 0.4
    checkpoint: last

methods:
  erm: {}
  mixstyle: {objective: mixstyle}
  efdmix: {objective: efdmix}
  fd:
    objective: fd
    alpha: 5
    view_batches: shared
    test_statistics: all-views
    band_reduction: sum
  control: {like: fd, filters: none}
  dff: {ratio: 0.5, mask: instance, mask_on: embedded, reversal: 0.1}
  ffc: {like: dff, mask: none, mask_on: embedded}
  dff-graft: {like: dff, start: graft}
  dff-no-reversal: {like: dff, reversal: 0}
  original-local: {like: ffc, local_mask: true}
  original-global: {like: dff, transform: none}
  task-channel: {like: dff, mask: task-channel}
  task-frequency: {like: dff, mask: task}
  instance-channel: {like: dff, mask: instance-channel}
  ffc-ratio-100: {like: ffc, ratio: 1}
  dff-ratio-25: {like: dff, ratio: 0.25}
  dff-ratio-75: {like: dff, ratio: 0.75}
  dff-ratio-100: {like: dff, ratio: 1}
  dff-haar: {like: dff, transform: haar}
  dff-db3: {like: dff, transform: db3}
  dff-chw: {like: dff, transform: fft-chw}
  plus:  # one recipe for every task, so it restates all that the papers' recipes differ in
    objective: plus
    trivial_augment: 1
    random_conv: 0.4
    edges: 0.25
    amplitude_mix: 0.4
    band_slice: 0.15
    frozen_bn: true
    optimizer: adam
    lr: 0.0001
    new_lr_scale: 10
    weight_decay: 0
    schedule: cosine
    milestones: []
    warmup: 0.05
    steps: 6000  # under a tenth of FD's passes from Photo, the smallest source
    jitter: 0.4
    hue: 0.1
    checkpoint: last
    evaluations: 1
    score_bands: false
    filters: normalised
    filter_input: normalised
    slice_scaling: none

comparisons:  # the rows of the main tables
  single-source: [erm, fd, control, mixstyle, efdmix]
  leave-one-out: [erm, dff, ffc, dff-graft, dff-no-reversal, mixstyle, efdmix]
  office-home: [erm, dff]
  reid: [erm, dff]

reid_protocols:
  protocol-3:
    - {sources: [msmt17, cuhk-sysu, cuhk03], targets: [market1501]}
    - {sources: [msmt17, market1501, cuhk-sysu], targets: [cuhk03]}
    - {sources: [market1501, cuhk-sysu, cuhk03], targets: [msmt17]}
  protocol-4:  # combine: the sources' test pictures train too
    - {sources: [msmt17, cuhk-sysu, cuhk03], targets: [market1501], combine: true}
    - {sources: [msmt17, market1501, cuhk-sysu], targets: [cuhk03], combine: true}
    - {sources: [market1501, cuhk-sysu, cuhk03], targets: [msmt17], combine: true}
  protocol-5:
    - sources: [market1501, cuhk02, cuhk03, cuhk-sysu]
      targets: [viper, prid, grid, ilids]
      combine: true
  supervised:
    - {sources: [market1501], targets: [market1501, cuhk01]}
    - {sources: [msmt17], targets: [msmt17]}

profiles:
  demo:  # drawn data and narrow networks: it shows that everything runs, and nothing about the papers
    drawn: true
    seeds: [0]
    all:
      pretrained: false
      depth: 10
      width: 8
      size: [48, 48]
      precision: float32
      evaluations: 2
      optimizer: adam
      lr: 0.01
      new_lr_scale: 1
      schedule: cosine
      warmup: 0.1
      batch: 32
    recipes:
      fd: {steps: 100, bands_per_step: one}
      dff: {steps: 60}
      office-home: {steps: 60}
      reid: {steps: 16, size: [48, 24], shots: 4}
      imagenet: {steps: 30}
    methods:
      plus: {steps: 120}  # restyled pictures take longer to learn
  half:  # real data at half the resolution: a quarter of quick's cost, for trying settings
    download: [pacs]
    seeds: [0]
    all: {size: [112, 112], evaluations: 1, score_bands: false}
    recipes:
      fd: {steps: 600, bands_per_step: one}
      dff: {steps: 600}
      office-home: {steps: 600}
      reid: {steps: 3000, depth: 18, size: [64, 32]}
      imagenet: {steps: 600, batch: 32, lr: 0.0125}
    methods:
      fd: {steps: 330}
      plus: {steps: 400}
  quick:  # real data at full resolution, on short schedules
    download: [pacs]
    seeds: [0]
    recipes:
      fd: {steps: 600, bands_per_step: one}
      dff: {steps: 600}
      office-home: {steps: 600}
      reid: {steps: 3000, depth: 18, size: [128, 64]}
      imagenet: {steps: 600, batch: 32, lr: 0.0125, evaluations: 1}
    methods:
      fd: {steps: 330}
    more_seeds:
      pacs_photo_erm: [1, 2]
      pacs_photo_fd: [1, 2]
      pacs_photo_control: [1, 2]
      pacs_band-1-photo_erm: [1]
      pacs_band-2-photo_erm: [1]
      pacs_band-3-photo_erm: [1]
      pacs_band-4-photo_erm: [1]
      pacs_band-5-photo_erm: [1]
      pacs_band-6-photo_erm: [1]
  long:  # quick, for 2.5 times the steps
    download: [pacs]
    seeds: [0]
    recipes:
      fd: {steps: 1500, bands_per_step: one}
      dff: {steps: 1500}
      office-home: {steps: 1500}
      reid: {steps: 7500, depth: 18, size: [128, 64]}
      imagenet: {steps: 1500, batch: 32, lr: 0.0125, evaluations: 1}
    methods:
      fd: {steps: 825}
  paper:
    download: [pacs]
    seeds: [0, 1, 2, 3, 4]

# Every setting that we tried, each on top of its method and the trial that it is `like`.
# They train only when named: `freqdg train fd-trials --profile half`.
trials:
  fd:
    first: {methods: [erm, fd], filters: normalised, filter_input: normalised, slice_scaling: none}
    rescale: {like: first, slice_scaling: rescale}
    clip: {like: first, filter_input: pixels, slice_scaling: clip}
    whole-statistics: {like: first, test_statistics: whole-pictures}
    mean-consistency: {like: first, band_reduction: mean}
    magnitude: {like: first, filter_input: pixels, slice_scaling: magnitude}
    separate: {like: first, view_batches: separate}
    textbook: {like: first, filters: textbook, filter_input: pixels, slice_scaling: magnitude-rescale}
  dff:
    first: {methods: [erm, dff]}
    faster: {like: first, methods: [erm, dff], lr: 0.004}
    warm: {like: first, methods: [erm, dff], lr: 0.002, new_lr_scale: 5, warmup: 0.1}
    short-fade: {like: first, fade: 0.15}
    raw-mask: {like: first, mask_on: raw}
    no-reversal: {like: first, reversal: 0}
    strong-reversal: {like: first, reversal: 1}
    long-fade: {like: first, fade: 0.75}
    graft: {like: first, start: graft}
    gentle: {like: first, methods: [erm, dff], new_lr_scale: 1}
    adam: {like: first, methods: [erm, dff], optimizer: adam, lr: 0.0001, warmup: 0.1}
  plus:
    plain:  # ERM
      trivial_augment: 0
      random_conv: 0
      edges: 0
      amplitude_mix: 0
      band_slice: 0
      frozen_bn: false
      new_lr_scale: 1
      warmup: 0
      checkpoint: best
      score_shifts: true
    trivial: {like: plain, trivial_augment: 1, new_lr_scale: 10, warmup: 0.05}
    random-conv: {like: trivial, random_conv: 0.4}
    edges: {like: random-conv, edges: 0.25}
    frozen-bn: {like: edges, frozen_bn: true}
    amplitude: {like: frozen-bn, amplitude_mix: 0.4}
    spectral: {like: amplitude, band_slice: 0.15}
    graft: {like: spectral, ratio: 0.5, start: graft}
    warp: {like: frozen-bn, warp: 0.7}
    clutter: {like: frozen-bn, clutter: 0.3}
    consistency: {like: frozen-bn, consistency: 3, batch: 16}
    balanced: {like: frozen-bn, balanced: true}
    backdrop: {like: balanced, backdrop: 0.4}
    anchor: {like: backdrop, anchor: 5}
    faster: {like: frozen-bn, lr: 0.0003, new_lr_scale: 3}
    averaged: {like: faster, averaging: 0.99}
    all-styles: {like: faster, warp: 0.4, clutter: 0.2, backdrop: 0.25, amplitude_mix: 0.3, band_slice: 0.1}
  plus-schedule:  # from three sources, at about equal cost
    slower: {amplitude_mix: 0, band_slice: 0, checkpoint: best, score_shifts: true, size: [224, 224], steps: 200}
    slower-live-bn: {like: slower, frozen_bn: false}
    slower-growing: {like: slower, half_size: 0.75, steps: 450}
    full-size: {like: slower, lr: 0.0003, new_lr_scale: 3}
    mid-size: {like: full-size, size: [160, 160], steps: 400}
    growing: {like: full-size, half_size: 0.75, steps: 450}
