#include "cli/npy.h"

#include <fmt/format.h>

namespace vit::cli {

NpyWriter::NpyWriter(const fs::path& path, int64_t width) : file_(path), width_(width) { file_.append(header()); }

void NpyWriter::add(std::span<const float> row) {
  file_.append({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  ++rows_;
}

void NpyWriter::commit() {
  file_.overwrite_start(header());
  file_.commit();
}

/// Format 1.0, always 128 bytes long, so that the row count can be filled in at the end.
std::string NpyWriter::header() const {
  using namespace std::string_view_literals;
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows_, width_);
  return fmt::format("{}{:117}\n", "\x93NUMPY\1\0\x76\0"sv, fields);
}

}  // namespace vit::cli
