#pragma once

#include "base/context.h"
#include "base/files.h"

namespace vit {

/// `owner/name`, or `owner/name@revision`.
bool is_hub_name(const std::string& name);

/// A folder with the model's config and weights, in huggingface_hub's cache. Uses the network only if they are not
/// there yet.
fs::path fetch_from_hub(const std::string& name, const Context& context);

}  // namespace vit
