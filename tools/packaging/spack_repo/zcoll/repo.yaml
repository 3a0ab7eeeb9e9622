# SPDX-License-Identifier: MIT
repo:
  namespace: zcoll
  api: v2.0
