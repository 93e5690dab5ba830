# conda env create -f environment.yml && conda activate freqdg && dvc repro
name: freqdg
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch>=2.11
  - torchvision>=0.26
  - dvc>=3.67
  - jupyterlab>=4
  - papermill>=2.7
  - seaborn>=0.13
  - scikit-learn>=1.5
  - pip
  - pip:  # the package, and what is left of pyproject.toml's list
      - --editable .[pipeline]
