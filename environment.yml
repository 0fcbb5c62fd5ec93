# Everything that fusescope needs to build, run, test and lint. ./run creates it.
name: fusescope
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Models
  - python=3.12
  - pytorch=2.13.*=cpu*
  - torchvision=0.28.*=cpu*
  - transformers=5.17.*
  - timm=1.0.*
  - safetensors=0.8.*
  # The app
  - qt6-main=6.12.*
  - graphviz=14.1.*
  - fmt=12.1.*
  - nlohmann_json=3.12.*
  - pybind11=3.0.*
  - font-ttf-ibm-plex-sans=1.1.*
  # Building
  - cxx-compiler=2.0.*
  - sysroot_linux-64=2.28 # The glibc of RHEL 8.
  - cmake=4.4.*
  - ninja=1.13.*
  - ccache=4.14.*
  - pip=26.2.*
  - pkg-config=0.29.*
  - libgl-devel=1.7.*
  # Tests and linters
  - catch2=3.16.*
  - pytest=9.1.*
  - clang-tools=22.1.*
  - clangxx=22.1.*
  - ruff=0.16.*
  - mypy=1.20.*
  - eslint=10.1.*
  - typescript=5.9.*
  - selenium=4.51.*
