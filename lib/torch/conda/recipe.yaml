# SPDX-License-Identifier: MIT
#
# For rattler-build and conda-forge. "make conda" runs it: ZCOLL_SDIST is the sdist's
# path, and ZCOLL_PYTORCH the version of PyTorch to build the backend for, if any.

context:
  sdist: ${{ env.get("ZCOLL_SDIST") }}
  version: ${{ sdist | split("zcoll-") | list | last | replace(".tar.gz", "") }}
  torch: ${{ env.get("ZCOLL_PYTORCH", default="") }}

package:
  name: zcoll
  version: ${{ version }}

source:
  path: ${{ sdist }}

build:
  string: py${{ python | version_to_buildstring }}${{ "_torch" ~ torch if torch else "" }}_h${{ hash }}_0
  skip: not linux
  script:
    env:
      ZCOLL_WITH_TORCH: ${{ "yes" if torch else "no" }}
    # The compiler must not see the build machine's own headers.
    content: >-
      ZCOLL_MAKE_ARGS="LIBNL_CFLAGS=-isystem$PREFIX/include/libnl3
      WITH_HWLOC=yes WITH_PMIX=no WITH_LIBNL=yes WITH_VERBS=yes"
      $PYTHON -m pip install --no-deps --no-build-isolation .

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - make
    - if: torch
      then: ${{ compiler("cxx") }}
  host:
    - python
    - pip
    - setuptools >=70.1
    - if: torch
      then: pytorch-cpu ${{ torch }}.*
    # For their headers. The library loads each at run time, if it is installed.
    - libhwloc
    - libnl
    - rdma-core
  run:
    - python
    - libhwloc
    - if: torch
      then: ${{ pin_compatible("pytorch", upper_bound="x.x.x") }}
  ignore_run_exports:
    from_package: [libhwloc, libnl, rdma-core]

tests:
  - python:
      imports: [zcoll]
      pip_check: false
  - script:
      - python -c 'import zcoll; assert zcoll.init().allgather_object(7) == [7]'
      - if: torch
        then: >-
          python -c 'import torch, torch.distributed as dist, zcoll;
          dist.init_process_group("zcoll", store=dist.HashStore(), rank=0, world_size=1);
          dist.all_reduce(total := torch.tensor(7), dist._make_nccl_premul_sum(2.0));
          assert total == 14 and zcoll.stats()["calls"] == 1'

about:
  summary: Zero-copy collectives for NumPy arrays and other buffers, and a torch.distributed backend
  license: MIT
  license_file: LICENSE
