#pragma once

#include <c10/util/Exception.h>

#include "base/error.h"

namespace vit {

/// Runs `work`, and turns what LibTorch throws into Error, with no stack trace.
template <class Work>
auto with_plain_errors(const Work& work) {
  try {
    return work();
  } catch (const c10::OutOfMemoryError&) {
    fail("the GPU is out of memory; lower train.micro_batch, data.cache_mb or the image size, or add --device cpu");
  } catch (const c10::Error& error) {
    const std::string_view message = error.what_without_backtrace();
    if (message.contains("can't allocate memory")) fail("out of memory");
    fail("{}", message.substr(0, message.find('\n')));
  }
}

}  // namespace vit
