#include "dataset/image_finder.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "image/signature.h"

namespace vit {
namespace {

constexpr size_t kProbes = 64;
/// A folder with this share of the rows is where they start; the other files are missing.
constexpr double kNearlyAll = 0.8;

bool is_from_elsewhere(std::string_view path) { return path.starts_with('/') || path.contains(":/"); }

std::string joined(const std::string& folder, const std::string& path) {
  const bool plain = !path.starts_with('.') && !path.ends_with('/') && !path.contains("/.") && !path.contains("//");
  if (plain) return path.starts_with('/') ? path : folder + (folder.ends_with('/') ? "" : "/") + path;
  const fs::path whole = fs::path(folder) / path;
  // `..` must go through links as the system takes it.
  return path.contains("..") ? whole : whole.lexically_normal();
}

/// Label Studio serves a local file under a query, and an uploaded one under a random prefix.
std::string without_label_studio_route(const std::string& path) {
  constexpr std::string_view kLocal = "/data/local-files/?d=";
  if (path.starts_with(kLocal)) return "/" + percent_decoded(path.substr(kLocal.size()));
  return path.starts_with("/data/upload/") ? percent_decoded(path) : path;
}

std::string_view name_before_upload(std::string_view path) {
  constexpr size_t kPrefix = 8;
  const std::string_view name = last_name(path);
  return path.starts_with("/data/upload/") && name.find('-') == kPrefix ? name.substr(kPrefix + 1) : "";
}

}  // namespace

void ImageIndex::build() {
  if (!list_images_) return;
  images_ = std::exchange(list_images_, {})();
  for (const Source& image : images_) by_stem_.emplace_back(stem_of(image.path), &image);
  std::ranges::sort(by_stem_);
}

std::vector<const Source*> ImageIndex::named(std::string_view name) {
  build();
  const bool whole = has_image_extension(name);
  std::vector<const Source*> found;
  const auto stem = [](const auto& entry) { return entry.first; };
  for (const auto& [key, image] : std::ranges::equal_range(by_stem_, whole ? stem_of(name) : name, {}, stem)) {
    if (!whole || last_name(image->path) == name) found.push_back(image);
  }
  return found;
}

std::vector<const Source*> ImageIndex::at(const std::string& path_without_extension) {
  build();
  return with_any_extension(path_without_extension, images_);
}

ImageFinder::ImageFinder(std::string list, ListUse use, const DataSettings& settings, Sources& sources,
                         ImageIndex& index)
    : list_(std::move(list)),
      plain_starts_{fs::path(list_).parent_path(), fs::current_path(), index.root()},
      sources_(&sources),
      index_(&index) {
  if (!settings.root.empty()) plain_starts_ = {index.root()};
  split_ = is_submission(stem_of(list_)) ? Split::test : split_mentioned(stem_of(list_));
  if (!split_ && is_below(list_, index.root())) split_ = split_mentioned(folder_of(list_).substr(index.root().size()));
  if (!split_ && use != ListUse::paths) split_ = Split::train;
}

bool ImageFinder::finds(const std::string& cell) const {
  if (cell.empty()) return false;
  const std::string path = tidied(cell);
  const auto is_there = [&](const std::string& start) {
    const Source file = sources_->find(joined(start, path));
    return file.exists() && file.is_image();
  };
  return std::ranges::any_of(plain_starts_, is_there) || !matches(path).empty();
}

bool ImageFinder::finds_most(std::span<const ListRow> rows) const {
  const auto found = std::ranges::count_if(rows, [&](const ListRow& row) { return finds(row.path); });
  return found > 0 && 2 * found >= std::ssize(rows);
}

std::vector<Source> ImageFinder::locate(std::span<const ListRow> rows) const {
  const std::vector<std::string> probes = probes_of(rows);
  const auto [plain_start, found] = best_plain_start(probes);
  const bool as_written = 2 * found > probes.size();
  const std::optional<Start> start = as_written ? std::nullopt : common_start(probes);
  std::vector<Source> files;
  files.reserve(rows.size());
  for (const ListRow& row : rows) {
    const std::string path = tidied(row.path);
    if (as_written) {
      files.push_back(sources_->find(joined(plain_start, path)));
    } else {
      files.push_back(start ? from(*start, path) : anywhere(path, plain_start));
    }
  }
  return files;
}

std::string ImageFinder::tidied(const std::string& cell) const {
  std::string path = cell;
  if (path.contains('\\') && !sources_->find(path).exists()) std::ranges::replace(path, '\\', '/');
  if (path.starts_with("./")) path.erase(0, 2);
  return expand_home(without_label_studio_route(path));
}

std::vector<std::string> ImageFinder::probes_of(std::span<const ListRow> rows) const {
  std::vector<std::string> probes;
  for (size_t i = 0; i < rows.size(); i += 1 + rows.size() / kProbes) probes.push_back(tidied(rows[i].path));
  return probes;
}

std::pair<std::string, size_t> ImageFinder::best_plain_start(const std::vector<std::string>& probes) const {
  std::vector<size_t> found(plain_starts_.size());
  for (const std::string& path : probes) {
    if (plain_starts_.size() > 1) require_one_file(path);
    for (size_t i = 0; i < found.size(); ++i)
      found[i] += sources_->find(joined(plain_starts_[i], path)).exists() ? 1 : 0;
  }
  const auto best = std::ranges::max_element(found);
  return {plain_starts_[best - found.begin()], *best};
}

void ImageFinder::require_one_file(const std::string& path) const {
  const Source near{joined(plain_starts_[0], path)};
  const Source here{joined(plain_starts_[1], path)};
  std::error_code error;
  if (!near.exists() || !here.exists() || fs::equivalent(near.path, here.path, error)) return;
  if (with_error_prefix(path, [&] { return near.read() == here.read(); })) return;
  fail<UsageError>("{}: `{}` could be {} or {}, which differ; say where its paths start with --set data.root=FOLDER",
                   list_, path, near.path, here.path);
}

/// The images whose paths end as this one does, in as many folders as any of them.
std::map<ImageFinder::Start, const Source*> ImageFinder::matches(const std::string& path) const {
  std::vector<const Source*> images = index_->named(last_name(path));
  if (images.empty() && !name_before_upload(path).empty()) images = index_->named(name_before_upload(path));
  std::map<Start, const Source*> found;
  for (const Source* image : images) {
    std::string_view theirs = folder_of(path);
    std::string_view ours = folder_of(image->path);
    while (!theirs.empty() && last_name(theirs) == last_name(ours)) {
      theirs = folder_of(theirs);
      ours = folder_of(ours);
    }
    // Other folders in a row mean another file, unless they lead up to the data, or were another machine's.
    const bool leads_here = theirs.empty() || (ours == index_->root() && !split_mentioned(last_name(theirs)));
    if (!leads_here && !is_from_elsewhere(path)) continue;
    const std::string prefix = theirs.empty() && !path.starts_with('/') ? "" : std::string(theirs) + "/";
    if (!found.empty() && prefix.size() < found.begin()->first.prefix.size()) found.clear();
    if (found.empty() || prefix == found.begin()->first.prefix) found[{prefix, std::string(ours)}] = image;
  }
  return found;
}

/// Nothing if the images are spread over several folders.
std::optional<ImageFinder::Start> ImageFinder::common_start(const std::vector<std::string>& probes) const {
  std::map<Start, int64_t> votes;
  for (const std::string& path : probes) {
    if (!name_before_upload(path).empty()) return std::nullopt;
    for (const auto& [start, image] : matches(path)) ++votes[start];
  }
  std::vector<Start> starts;
  for (const auto& [start, count] : votes) {
    if (static_cast<double>(count) >= kNearlyAll * static_cast<double>(probes.size())) starts.push_back(start);
  }
  starts = likeliest(std::move(starts));
  if (starts.size() < 2) return starts.empty() ? std::nullopt : std::optional(starts[0]);
  fail<UsageError>("{}: its images could be those in {} or in {}; choose with --set data.root=FOLDER", list_,
                   starts[0].folder, starts[1].folder);
}

/// Prefers photos to their masks, and the folders of the list's own split.
std::vector<ImageFinder::Start> ImageFinder::likeliest(std::vector<Start> starts) const {
  const auto prefer = [&](const auto& test) {
    if (std::ranges::any_of(starts, test)) std::erase_if(starts, std::not_fn(test));
  };
  const auto below_root = [&](const std::string& path) {
    return is_below(path, index_->root()) ? path.substr(index_->root().size() + 1) : "";
  };
  prefer([&](const Start& start) {
    return std::ranges::none_of(split(below_root(start.folder), '/'), is_annotation_folder);
  });
  prefer([&](const Start& start) { return split_ && split_mentioned(below_root(start.folder)) == split_; });
  return starts;
}

Source ImageFinder::from(const Start& start, const std::string& path) const {
  const std::string whole = joined(start.folder, path.substr(path.starts_with(start.prefix) ? start.prefix.size() : 0));
  Source file = sources_->find(whole);
  if (has_image_extension(path)) return file.exists() ? file : anywhere(path, start.folder);
  const std::vector<const Source*> images = index_->at(whole);
  if (images.size() < 2) return images.empty() ? anywhere(path, start.folder) : *images[0];
  fail<UsageError>("{}: `{}` could be {} or {}; leave one kind out with --set data.exclude=PATTERN", list_, path,
                   images[0]->path, images[1]->path);
}

Source ImageFinder::anywhere(const std::string& path, const std::string& otherwise_in) const {
  const std::map<Start, const Source*> found = matches(path);
  // A missing training image must not be replaced by a test image of the same name.
  const auto wanted = split_mentioned(last_name(otherwise_in));
  std::vector<Start> starts;
  for (const auto& [start, image] : found) {
    if (!wanted || split_mentioned(last_name(start.folder)).value_or(*wanted) == *wanted) starts.push_back(start);
  }
  starts = likeliest(std::move(starts));
  if (starts.size() < 2) return starts.empty() ? sources_->find(joined(otherwise_in, path)) : *found.at(starts[0]);
  fail<UsageError>("{}: `{}` could be {} or {}; give its folder in the list, or --set data.root=FOLDER", list_, path,
                   found.at(starts[0])->path, found.at(starts[1])->path);
}

}  // namespace vit
