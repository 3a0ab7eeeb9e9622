// SPDX-License-Identifier: MIT
#include "base/lock.h"

__thread unsigned int zcoll_locks_held;
