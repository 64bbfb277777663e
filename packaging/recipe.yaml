# The conda package: rattler-build build --recipe packaging/recipe.yaml -c conda-forge
package:
  name: vit
  version: 0.1.0

source:
  path: ..

build:
  number: 0
  script:
    # The system's own headers come last, and only stb's are taken from there: conda-forge has none.
    - cmake -B package-build -G Ninja ${CMAKE_ARGS} -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=BOTH
      -DCMAKE_INSTALL_LIBDIR=lib -DVIT_TESTS=OFF
    - cmake --build package-build --parallel "$CPU_COUNT"
    - cmake --install package-build

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - sysroot_${{ target_platform }} 2.28.*
    - cmake >=4.4
    - ninja
    - git
  host:
    - libtorch >=2.10 cpu*
    - onednn >=3.7
    - libhwy >=1.2
    - cli11 >=2.4
    - fmt >=10
    - indicators
    - yaml-cpp >=0.8
    - nlohmann_json >=3.11
    - inja >=3.4
    - libarchive >=3.7 lgpl*
    - libzip >=1.10
    - libutf8proc
    - libsentencepiece >=0.2
    - libiconv
    - libcurl
    - cpp-httplib >=0.43
    - openssl >=3
    - xxhash >=0.8
    - zlib
    - libjpeg-turbo >=3
    - libpng >=1.6
    - libwebp >=1.3
    - libtiff >=4.5
    - libheif >=1.17 lgpl*
    - libexif
    - mpich >=4
    - llvm-openmp
  run:
    # The default builds bring GPL code.
    - libarchive * lgpl*
    - libheif * lgpl*

tests:
  - script:
      - vit info

about:
  summary: Trains, evaluates and runs Vision Transformer image classifiers
  license: MIT
  license_file: LICENSE
