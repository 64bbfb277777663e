#pragma once

#include <filesystem>

#include "base/error.h"

namespace vit {

/// Runs `work`, and turns whatever the libraries below throw into Error.
template <class Work>
auto guarded(const Work& work) {
  try {
    return work();
  } catch (const Error&) {
    throw;
  } catch (const std::filesystem::filesystem_error& error) {
    fail("{}: {}", error.path1().string(), error.code().message());
  } catch (const std::bad_alloc&) {
    fail("out of memory");
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

}  // namespace vit
