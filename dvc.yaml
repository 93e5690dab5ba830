stages:
  # Downloads, then writes one small file per data set, so that a set that arrives later
  # reruns only its own notebooks. Raw data is never an output: DVC deletes those.
  inventory:
    cmd: python -m freqdg_core inventory
    always_changed: true
    outs:
      - results/${profile}/inventory: {cache: false}

  # One stage per notebook, such as `dvc repro notebook@05_leave_one_out`.
  # Training is cached in runs/, so a rerun notebook trains only what has changed.
  notebook:
    foreach:  # the data that each one reads
      00_data: .
      01_frequency_bands: none
      02_ffc_and_dff: none
      03_what_bands_carry: pacs
      04_single_source: pacs
      05_leave_one_out: pacs
      06_inside_dff: pacs
      07_office_home: office-home
      08_reid: reid
      09_ablations: ${ablate_on}
      10_imagenet: imagenet
      11_verdicts: none
      12_your_images: none
      13_plus: pacs
    do:
      cmd: python -m freqdg_core notebook ${key} --profile ${profile}
      deps:
        - notebooks/${key}.ipynb
        - freqdg_core
        - reference
        - results/${profile}/inventory/${item}
      params:
        - profiles.${profile}
        - recipes
        - methods
        - trials
        - comparisons
        - reid_protocols
        - only
        - ablate_on
        - own_folder
      outs:
        - results/${profile}/${key}: {cache: false}
