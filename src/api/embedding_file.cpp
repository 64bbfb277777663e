#include "vit/embedding_file.h"

#include <algorithm>

#include "api/guard.h"
#include "base/files.h"
#include "vit/text.h"

namespace vit {
namespace {

/// NumPy's format 1.0, always 128 bytes long, so that the row count can be filled in at the end.
std::string npy_header(const EmbeddingSummary& summary) {
  using namespace std::string_view_literals;
  const std::string fields = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
                                         summary.images, summary.dimensions);
  return fmt::format("{}{:117}\n", "\x93NUMPY\1\0\x76\0"sv, fields);
}

/// Only an earlier pair of ours is replaced. Its list has a line for each row.
void require_replaceable(const EmbeddingSummary& files) {
  const auto has_content = [](const std::string& path) { return fs::exists(path) && !fs::is_empty(path); };
  if (!has_content(files.features_file) && !has_content(files.paths_file)) return;
  if (has_content(files.features_file) && has_content(files.paths_file)) {
    const std::string ours = npy_header({.images = std::ranges::count(read_file(files.paths_file), '\n')});
    if (MappedFile(files.features_file).bytes().starts_with(ours.substr(0, ours.rfind("0), ")))) return;
  }
  fail<UsageError>("{} is there already, and is not as vit wrote it; remove it, or choose another name",
                   has_content(files.features_file) ? files.features_file : files.paths_file);
}

}  // namespace

struct EmbeddingFile::State {
  // Not plain .txt: train.npy must not replace a list called train.txt.
  State(const std::string& path, int64_t dimensions)
      : summary{.features_file = path,
                .paths_file = fs::path(path).replace_extension(".paths.txt"),
                .dimensions = dimensions},
        features(summary.features_file),
        paths(summary.paths_file) {
    require_replaceable(summary);
  }

  EmbeddingSummary summary;
  AtomicFile features;
  AtomicFile paths;
};

EmbeddingFile::EmbeddingFile(const std::string& path, int64_t dimensions) {
  if (fs::path(path).extension() != ".npy") fail<UsageError>("{}: the name must end in .npy", path);
  state_ = guarded([&] { return std::make_unique<State>(path, dimensions); });
  state_->features.append(npy_header(state_->summary));
}

EmbeddingFile::~EmbeddingFile() = default;

void EmbeddingFile::add(const std::string& path, const Embedding& embedding) {
  if (!embedding.error.empty()) {
    ++state_->summary.skipped;
    return;
  }
  const std::vector<float>& row = embedding.features;
  if (std::ssize(row) != state_->summary.dimensions)
    fail<UsageError>("{}: it has {} features, not {}", path, row.size(), state_->summary.dimensions);
  state_->features.append({reinterpret_cast<const char*>(row.data()), row.size() * sizeof(float)});
  state_->paths.append((path.contains('\n') ? printable(path) : path) + "\n");
  ++state_->summary.images;
}

EmbeddingSummary EmbeddingFile::commit() {
  if (state_->summary.images == 0) fail("none of the images can be read, so nothing was written");
  state_->paths.commit();
  state_->features.overwrite_start(npy_header(state_->summary));
  state_->features.commit();
  return state_->summary;
}

}  // namespace vit
