#pragma once

/// The one header that a margay kernel includes. A kernel is a trivially copyable type with
///
///   explicit Kernel(margay::Setup& setup);             // on the host, once for each service
///   MARGAY_FN void serve(margay::Batch& batch) const;  // on every lane of a worker, once for each batch
///
/// and one MARGAY_KERNEL line after it. Names in margay::detail and margay::ring may change.

#include "detail/entry.hpp"
#include "portable.hpp"

#ifdef MARGAY_BUILT_IN
#define MARGAY_DETAIL_SYMBOL(symbol, name) symbol##_##name
#else
#define MARGAY_DETAIL_SYMBOL(symbol, name) symbol
#endif

#define MARGAY_DETAIL_EXPORT extern "C" __attribute__((visibility("default")))

#define MARGAY_KERNEL(name, Type)                                                                         \
  MARGAY_DETAIL_EXPORT const ::margay::detail::PluginInfo* MARGAY_DETAIL_SYMBOL(margay_plugin_info,       \
                                                                                name)() {                 \
    return &::margay::detail::kPluginInfo;                                                                \
  }                                                                                                       \
  MARGAY_DETAIL_EXPORT const ::margay::detail::KernelTable* MARGAY_DETAIL_SYMBOL(margay_kernel, name)() { \
    static const auto table = ::margay::detail::make_table<Type>(#name);                                  \
    return &table;                                                                                        \
  }
