/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * 6.1, with huge PFN mappings but its own ->huge_fault(), and with symbol
 * namespaces as strings.
 */
#include <linux/module.h>

#include "vm-flags.h"

#define CONFIG_ARCH_SUPPORTS_PMD_PFNMAP 1

#undef EXPORT_SYMBOL_NS_GPL
#undef MODULE_IMPORT_NS
#define EXPORT_SYMBOL_NS_GPL(symbol, ns) __EXPORT_SYMBOL(symbol, "_gpl", ns)
#define MODULE_IMPORT_NS(ns) MODULE_INFO(import_ns, ns)
