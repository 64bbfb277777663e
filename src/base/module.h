#pragma once

#include "base/files.h"

namespace vit {

/// Where this library is.
const fs::path& library_folder();

/// Loads libvit_NAME.so from beside this library, for good, and returns the address of its function vit_open_NAME.
/// Throws Error with the loader's message.
void* module_entry(const std::string& name);

}  // namespace vit
