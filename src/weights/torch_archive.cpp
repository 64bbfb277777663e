#include "weights/torch_archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "base/random.h"
#include "weights/pickle.h"

namespace vit {
namespace {

using Records = std::map<std::string, std::string_view>;

[[noreturn]] void damaged() { fail("the file is damaged or cut off"); }

/// libarchive hands a stored entry over in place, as one block of the memory that it reads.
std::string_view record_in_place(archive* reader, archive_entry* entry, std::string_view file) {
  if (archive_entry_size(entry) == 0) return {};
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  if (archive_read_data_block(reader, &block, &size, &offset) != ARCHIVE_OK) damaged();
  const size_t start = reinterpret_cast<uintptr_t>(block) - reinterpret_cast<uintptr_t>(file.data());
  if (start > file.size()) fail("it was compressed after PyTorch saved it; save it again with torch.save");
  if (std::cmp_not_equal(size, archive_entry_size(entry))) damaged();
  return file.substr(start, size);
}

/// By their names below the folder that holds them all.
Records records_of(std::string_view file) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), &archive_read_free);
  archive_read_support_format_zip_seekable(reader.get());
  archive_read_set_format_option(reader.get(), "zip", "ignorecrc32", "1");
  if (archive_read_open_memory(reader.get(), file.data(), file.size()) != ARCHIVE_OK) damaged();
  Records records;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    const char* path = status < ARCHIVE_WARN ? nullptr : archive_entry_pathname(entry);
    if (path == nullptr) damaged();
    const std::string_view name = path;
    records[std::string(name.substr(name.find('/') + 1))] = record_in_place(reader.get(), entry, file);
  }
  return records;
}

void verify_checksum(const Records& records) {
  if (!records.contains(kChecksumRecord)) return;
  std::vector summed{records.at("data.pkl")};
  for (size_t i = 0; records.contains(fmt::format("data/{}", i)); ++i)
    summed.push_back(records.at(fmt::format("data/{}", i)));
  if (checksum_of(summed) != records.at(kChecksumRecord)) fail("the file is damaged: its checksum does not match");
}

}  // namespace

std::string checksum_of(const std::vector<std::string_view>& records) {
  std::vector<uint64_t> hashes(records.size());
  parallel_for(std::ssize(records), [&](int64_t i) { hashes[i] = hash_bytes(records[i]); });
  return std::to_string(std::accumulate(hashes.begin(), hashes.end(), uint64_t{0}));
}

TensorFile read_torch_archive(std::string_view file, TensorReader& reader) {
  const Records records = records_of(file);
  if (records.contains("constants.pkl"))
    fail("it is a TorchScript program, which could run code; save its state_dict()");
  if (!records.contains("data.pkl")) fail("it is a zip archive, but not a checkpoint");
  verify_checksum(records);
  Pickled pickled = read_pickle(records.at("data.pkl"));
  TensorFile result{std::move(pickled.values)};
  for (const auto& [name, tensor] : pickled.tensors) {
    const auto storage = records.find("data/" + tensor.storage_key);
    if (storage == records.end()) damaged();
    result.tensors[name] =
        reader.read({tensor.storage_type, storage->second, tensor.sizes, tensor.strides, tensor.offset});
  }
  return result;
}

}  // namespace vit
