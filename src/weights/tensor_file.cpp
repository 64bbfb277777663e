#include "weights/tensor_file.h"

#include <hwy/base.h>

#include <ranges>

#include "base/error.h"
#include "base/parallel.h"
#include "base/protobuf.h"
#include "weights/safetensors.h"
#include "weights/stored_tensor.h"
#include "weights/torch_archive.h"

namespace vit {
namespace {

std::string bf16_bytes(const Array& tensor) {
  std::string bytes;
  for (const float value : tensor.floats()) bytes += bytes_of(hwy::BF16FromF32(value));
  return bytes;
}

}  // namespace

TensorFile read_tensor_file(const std::shared_ptr<const MappedFile>& file) {
  const std::string_view bytes = file->bytes();
  TensorReader reader(file, bytes.size());
  if (bytes.starts_with("PK\3\4")) return read_torch_archive(bytes, reader);
  if (bytes.size() > 8 && bytes[8] == '{') {
    const SafeTensors contents = read_safetensors(bytes);
    TensorFile result{contents.metadata};
    for (const auto& [name, tensor] : contents.tensors)
      result.tensors[name] = reader.read({tensor.dtype, tensor.bytes, tensor.shape});
    return result;
  }
  if (bytes.starts_with("\x80"))
    fail("it is a bare pickle, as PyTorch wrote before 1.6; save it again with torch.save");
  fail("not a checkpoint: expected a PyTorch archive or a safetensors file");
}

TensorFile read_tensor_file(const fs::path& path) {
  return with_error_prefix(path.string(), [&] { return read_tensor_file(std::make_shared<const MappedFile>(path)); });
}

void write_safetensors(const fs::path& path, const TensorFile& file, const std::set<std::string>& as_bf16) {
  Json entries{{"__metadata__", file.values}};
  size_t offset = 0;
  for (const auto& [name, tensor] : file.tensors) {
    const char* own_type = tensor.type() == Array::Type::int8 ? "I8" : "F32";
    const size_t end = offset + tensor.bytes().size() / (as_bf16.contains(name) ? 2 : 1);
    entries[name] = {{"dtype", as_bf16.contains(name) ? "BF16" : own_type},
                     {"shape", tensor.shape()},
                     {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string header = entries.dump();
  header.resize(round_up(std::ssize(header), 8), ' ');
  AtomicFile out(path);
  out.append(std::string(bytes_of(uint64_t{header.size()})) + header);
  for (const auto& [name, tensor] : file.tensors)
    out.append(as_bf16.contains(name) ? bf16_bytes(tensor) : tensor.bytes());
  out.commit();
}

}  // namespace vit
