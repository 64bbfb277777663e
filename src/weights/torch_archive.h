#pragma once

#include "weights/stored_tensor.h"
#include "weights/tensor_file.h"

// What torch.save writes: an uncompressed zip of one pickle, data.pkl, and the tensors' storages, data/N.

namespace vit {

/// The zip's own CRCs would take longer than all the rest of loading, and PyTorch does not test them either. This sum
/// has a record of its own so that a file edited and saved again in Python, which drops the record, still opens.
constexpr auto kChecksumRecord = "vit_checksum";

/// Of the pickle and the storages.
std::string checksum_of(const std::vector<std::string_view>& records);

TensorFile read_torch_archive(std::string_view file, TensorReader& reader);

}  // namespace vit
