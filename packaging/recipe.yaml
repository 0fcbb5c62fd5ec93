# `./run package` gives this to rattler-build. It packs the build that the tests ran on.
package:
  name: fusescope
  version: ${{ env.get("FUSESCOPE_VERSION") }}

build:
  script:
    content: '"$CMAKE" --install "$FUSESCOPE_BUILD" --prefix "$PREFIX" --strip'
    env:
      CMAKE: ${{ env.get("FUSESCOPE_CMAKE") }}
      FUSESCOPE_BUILD: ${{ env.get("FUSESCOPE_BUILD") }}
  dynamic_linking:
    binary_relocation: false # CMake has made the paths relative.

requirements:
  # What the build links or imports, at the versions of environment.yml.
  run:
    - python 3.12.*
    - pytorch 2.13.0.* cpu*
    - onednn >=3.13,<4 omp*
    - numpy
    - safetensors
    - qt6-main 6.12.*
    - graphviz 14.1.*
    - font-ttf-ibm-plex-sans
    - libstdcxx >=15
    # For --python, which compiles the recorder for another torch.
    - gxx 15.*
    - sysroot_linux-64 2.28.*
    - cmake
    - ninja

about:
  summary: See a PyTorch forward pass as a nested graph, and what in it can be fused
  license: MIT
