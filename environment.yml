# conda env create -f environment.yml && conda activate freqdg && dvc repro
name: freqdg
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - pip
  - pip:
      - --editable .[pipeline]
