# rattler-build build --recipe packaging/conda/recipe.yaml
# One package for each MPI of variants.yaml, and gpuferry-cuda, which adds its module to either.
context:
  version: 0.2.0

recipe:
  name: gpuferry
  version: ${{ version }}

source:
  path: ../..

about:
  summary: Moves GPU and host buffers through any MPI
  license: BSD-3-Clause
  license_file: LICENSE

outputs:
  - package:
      name: gpuferry
    build:
      string: mpi_${{ mpi }}_h${{ hash }}_0
      skip: not linux
      script:
        - >-
          cmake -S . -B build-conda -G Ninja ${CMAKE_ARGS} -DGPUFERRY_BUILD_TESTS=OFF -DGPUFERRY_WITH_FORTRAN=ON
          -DGPUFERRY_WITH_UCX=ON -DGPUFERRY_WITH_CUDA=OFF -DGPUFERRY_WITH_HIP=OFF -DGPUFERRY_WITH_NVTX=OFF
        - cmake --build build-conda --parallel ${CPU_COUNT}
        - cmake --install build-conda --strip
    requirements:
      build:
        - ${{ compiler('c') }}
        - ${{ compiler('cxx') }}
        - ${{ compiler('fortran') }}
        - ${{ stdlib('c') }}
        - cmake >=3.25
        - ninja
        - python >=3.7
      host:
        - ${{ mpi }}
        - ucx
      ignore_run_exports:
        from_package:
          - ucx # Only its headers are used.
      run_exports:
        - gpuferry >=${{ version }} mpi_${{ mpi }}_*
    tests:
      - script:
          - test -f ${PREFIX}/lib/cmake/gpuferry/gpuferryConfig.cmake
          - GPUFERRY_DEVICE=emulated gpuferry selftest

  - package:
      name: gpuferry-cuda
    build:
      skip: not linux
      script:
        - >-
          cmake -S . -B build-conda -G Ninja ${CMAKE_ARGS} -DGPUFERRY_MODULES_ONLY=ON -DGPUFERRY_WITH_CUDA=ON
          -DGPUFERRY_WITH_HIP=OFF
        - cmake --build build-conda --parallel ${CPU_COUNT}
        - cmake --install build-conda --strip
    requirements:
      build:
        - ${{ compiler('c') }}
        - ${{ compiler('cxx') }}
        - ${{ compiler('cuda') }}
        - ${{ stdlib('c') }}
        - cmake >=3.25
        - ninja
      host:
        - cuda-cudart-dev
        - cuda-cudart-static
        - cuda-version ${{ cuda_compiler_version }}.*
      run:
        - gpuferry ==${{ version }}
      ignore_run_exports:
        by_name:
          - cuda-cudart # It is linked statically.
    tests:
      - script:
          - test -f ${PREFIX}/lib/gpuferry/libgpuferry_cuda.so
