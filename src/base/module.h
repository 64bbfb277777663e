#pragma once

#include <string>

namespace vit {

/// Loads libvit_NAME.so from beside this library, for good, and returns the address of its function vit_open_NAME.
/// Throws Error with the loader's message.
void* module_entry(const std::string& name);

}  // namespace vit
