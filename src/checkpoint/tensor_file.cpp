#include "checkpoint/tensor_file.h"

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "base/protobuf.h"
#include "base/random.h"
#include "base/text.h"
#include "checkpoint/pickle.h"
#include "checkpoint/safetensors.h"

namespace vit {
namespace {

/// LibTorch does not test an archive's CRCs. The sum has a record of its own so that a file edited and saved again in
/// Python, which drops the record, still opens.
constexpr auto kChecksumRecord = "vit_checksum";

std::string checksum(const std::vector<std::string_view>& records) {
  std::vector<uint64_t> hashes(records.size());
  parallel_for(std::ssize(records), [&](int64_t i) { hashes[i] = hash_bytes(records[i]); });
  return std::to_string(std::accumulate(hashes.begin(), hashes.end(), uint64_t{0}));
}

at::ScalarType scalar_type(const std::string& name) {
  static const std::map<std::string, at::ScalarType> kTypes{
      {"F32", at::kFloat},     {"FloatStorage", at::kFloat},       {"F16", at::kHalf},   {"HalfStorage", at::kHalf},
      {"BF16", at::kBFloat16}, {"BFloat16Storage", at::kBFloat16}, {"F64", at::kDouble}, {"DoubleStorage", at::kDouble},
      {"I64", at::kLong},      {"LongStorage", at::kLong},         {"I32", at::kInt},    {"IntStorage", at::kInt},
      {"U8", at::kByte},       {"ByteStorage", at::kByte},         {"BOOL", at::kByte},  {"BoolStorage", at::kByte}};
  const auto found = kTypes.find(name);
  if (found == kTypes.end()) fail("tensors of type {} are not supported", name);
  return found->second;
}

/// All of `bytes` as a flat tensor, which keeps `owner` alive. Views of it are checked against its size by ATen.
Tensor flat_tensor(std::string_view bytes, at::ScalarType type, const std::shared_ptr<const void>& owner) {
  const size_t width = at::elementSize(type);
  const Tensor raw = at::from_blob(
      const_cast<char*>(bytes.data()), {static_cast<int64_t>(bytes.size() / width * width)}, [owner](void*) {},
      at::kByte);
  return (reinterpret_cast<uintptr_t>(bytes.data()) % width == 0 ? raw : raw.clone()).view(type);
}

class MappedZip : public caffe2::serialize::ReadAdapterInterface {
 public:
  explicit MappedZip(std::string_view bytes) : bytes_(bytes) {}
  size_t size() const override { return bytes_.size(); }
  size_t read(uint64_t position, void* out, size_t count, const char* /*what*/) const override {
    return position < bytes_.size() ? bytes_.copy(static_cast<char*>(out), count, position) : 0;
  }

 private:
  std::string_view bytes_;
};

TensorFile read_torch_archive(const std::shared_ptr<const MappedFile>& mapped) {
  const std::string_view file = mapped->bytes();
  caffe2::serialize::PyTorchStreamReader zip(std::make_shared<MappedZip>(file));
  const auto record = [&](const std::string& name) {
    constexpr size_t kMethodField = 8;
    if (file.substr(zip.getRecordHeaderOffset(name) + kMethodField, 2) != std::string_view("\0\0", 2)) {
      fail("it was compressed after PyTorch saved it; save it again with torch.save");
    }
    const std::string_view bytes = file.substr(zip.getRecordOffset(name), zip.getRecordSize(name));
    if (bytes.size() != zip.getRecordSize(name)) fail("the file is cut off");
    return bytes;
  };
  if (zip.hasRecord("constants.pkl")) fail("it is a TorchScript program, which could run code; save its state_dict()");
  if (!zip.hasRecord("data.pkl")) fail("it is a zip archive, but not a checkpoint");

  std::vector<std::string_view> records{record("data.pkl")};
  if (zip.hasRecord(kChecksumRecord)) {
    for (size_t i = 0; zip.hasRecord(fmt::format("data/{}", i)); ++i)
      records.push_back(record(fmt::format("data/{}", i)));
    if (checksum(records) != record(kChecksumRecord)) fail("the file is damaged: its checksum does not match");
  }
  Pickled pickled = read_pickle(records[0]);
  TensorFile result{std::move(pickled.values)};
  for (const auto& [name, tensor] : pickled.tensors) {
    const Tensor flat = flat_tensor(record("data/" + tensor.storage_key), scalar_type(tensor.storage_type), mapped);
    const Tensor view = flat.as_strided(tensor.sizes, tensor.strides, tensor.offset);
    if (view.numel() > flat.numel()) fail("`{}` has more elements than its storage", name);
    result.tensors[name] = view;
  }
  return result;
}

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
  // A whole storage is written for each tensor, and strides along with it.
  const Tensor plain = tensor.detach().cpu().contiguous().flatten().view(tensor.sizes());
  dict.insert(name, plain.storage().nbytes() == plain.nbytes() ? plain : plain.clone());
}

}  // namespace

TensorFile read_tensor_file(const fs::path& path) {
  return naming(path.string(), [&] {
    const auto mapped = std::make_shared<const MappedFile>(path);
    const std::string_view bytes = mapped->bytes();
    try {
      if (bytes.size() > 8 && bytes[8] == '{' && !bytes.starts_with("PK\3\4")) {
        const SafeTensors contents = read_safetensors(bytes);
        TensorFile result{contents.metadata};
        for (const auto& [name, tensor] : contents.tensors) {
          result.tensors[name] = flat_tensor(tensor.bytes, scalar_type(tensor.dtype), mapped).view(tensor.shape);
        }
        return result;
      }
      if (bytes.starts_with("PK\3\4")) return read_torch_archive(mapped);
    } catch (const c10::Error&) {
      fail("the file is damaged or cut off");
    } catch (const std::out_of_range&) {
      fail("the file is damaged or cut off");
    }
    if (bytes.starts_with("\x80"))
      fail("it is a bare pickle, as PyTorch wrote before 1.6; save it again with torch.save");
    if (path.extension() == ".onnx")
      fail("ONNX is for other programs, such as ONNX Runtime; give the model that it was exported from");
    fail("not a checkpoint: expected a PyTorch archive or a safetensors file");
  });
}

void write_torch_archive(const fs::path& path, const TensorFile& file) {
  const c10::IValue root = ivalue_of(file.values);
  for (const auto& [name, tensor] : file.tensors) insert_tensor(root.toGenericDict(), name, tensor);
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
  const std::string sum = checksum(records);
  zip.writeRecord(kChecksumRecord, sum.data(), sum.size());
  zip.writeEndOfFile();
  if (error) std::rethrow_exception(error);
  out.commit();
}

void write_safetensors(const fs::path& path, const TensorFile& file) {
  Json entries{{"__metadata__", file.values}};
  size_t offset = 0;
  for (const auto& [name, tensor] : file.tensors) {
    entries[name] = {
        {"dtype", "F32"}, {"shape", tensor.sizes().vec()}, {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string header = entries.dump();
  header.resize(round_up(std::ssize(header), 8), ' ');
  AtomicFile out(path);
  out.append(std::string(bytes_of(uint64_t{header.size()})) + header);
  for (const auto& [name, tensor] : file.tensors) {
    const Tensor dense = tensor.contiguous();
    out.append({reinterpret_cast<const char*>(dense.const_data_ptr<float>()), dense.nbytes()});
  }
  out.commit();
}

StateDict under(const StateDict& tensors, std::string_view prefix) {
  StateDict result;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) result[name.substr(prefix.size())] = tensor;
  }
  return result;
}

void add_under(StateDict& tensors, std::string_view prefix, const StateDict& more) {
  for (const auto& [name, tensor] : more) tensors[std::string(prefix) + name] = tensor;
}

}  // namespace vit
