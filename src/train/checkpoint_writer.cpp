#include "train/checkpoint_writer.h"

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include "base/error.h"
#include "base/text.h"
#include "ops/tensors.h"
#include "weights/torch_archive.h"

namespace vit {
namespace {

c10::impl::GenericDict empty_dict() { return c10::impl::GenericDict(c10::StringType::get(), c10::AnyType::get()); }

c10::IValue ivalue_of(const Json& value) {
  if (value.is_object()) {
    auto dict = empty_dict();
    for (const auto& item : value.items()) dict.insert(item.key(), ivalue_of(item.value()));
    return dict;
  }
  if (value.is_array()) {
    c10::impl::GenericList list(c10::AnyType::get());
    for (const Json& item : value) list.push_back(ivalue_of(item));
    return list;
  }
  if (value.is_string()) return valid_utf8(value.get<std::string>());  // Python refuses anything else.
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  return value.is_number() ? c10::IValue(value.get<double>()) : c10::IValue();
}

void insert_tensor(const c10::impl::GenericDict& dict, const std::string& name, const Tensor& tensor) {
  const size_t slash = name.find('/');
  if (slash != std::string::npos) {
    insert_tensor(dict.insert(name.substr(0, slash), empty_dict()).first->value().toGenericDict(),
                  name.substr(slash + 1), tensor);
    return;
  }
  dict.insert(name, tensor);
}

}  // namespace

void write_torch_archive(const fs::path& path, const TensorFile& file) {
  const c10::IValue root = ivalue_of(file.values);
  for (const auto& [name, tensor] : file.tensors) insert_tensor(root.toGenericDict(), name, tensor_of(tensor));
  std::string pickle;
  // Tagged containers would need globals that weights_only refuses.
  torch::jit::Pickler pickler([&](const char* bytes, size_t count) { pickle.append(bytes, count); }, nullptr, nullptr,
                              nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(root);
  pickler.stop();
  std::vector<std::string_view> records{pickle};
  for (const Tensor& tensor : pickler.tensorData()) {
    records.emplace_back(static_cast<const char*>(tensor.storage().data()), tensor.storage().nbytes());
  }

  AtomicFile out(path);
  std::exception_ptr error;  // Held back, because the writer's destructor writes too.
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* bytes, size_t count) {
    try {
      if (!error) out.append({static_cast<const char*>(bytes), count});
    } catch (const Error&) {
      error = std::current_exception();
    }
    return count;
  });
  for (size_t i = 0; i < records.size(); ++i) {
    zip.writeRecord(i == 0 ? "data.pkl" : fmt::format("data/{}", i - 1), records[i].data(), records[i].size());
  }
  const std::string sum = checksum_of(records);
  zip.writeRecord(kChecksumRecord, sum.data(), sum.size());
  zip.writeEndOfFile();
  if (error) std::rethrow_exception(error);
  out.commit();
}

}  // namespace vit
