#pragma once

#include "dataset/list_file.h"
#include "dataset/source.h"

namespace vit {

/// The images below a folder, by name. It lists them when it is first asked.
class ImageIndex {
 public:
  ImageIndex(std::string root, std::function<std::vector<Source>()> list_images)
      : root_(std::move(root)), list_images_(std::move(list_images)) {}

  const std::string& root() const { return root_; }

  /// Those with this file name, whose extension may be left out.
  std::vector<const Source*> named(std::string_view name);

  /// Those at this path, with any extension.
  std::vector<const Source*> at(const std::string& path_without_extension);

 private:
  void build();

  std::string root_;
  std::function<std::vector<Source>()> list_images_;
  std::vector<Source> images_;  // By path.
  std::vector<std::pair<std::string_view, const Source*>> by_stem_;
};

/// Where a list's rows lead. A path is taken as written, from the list's folder or the working folder, if most files
/// are there. Otherwise the index says which folder has them, and supplies the extensions of bare ids.
class ImageFinder {
 public:
  /// The references must outlive it.
  ImageFinder(std::string list, ListUse use, const DataSettings& settings, Sources& sources, ImageIndex& index);

  bool finds(const std::string& cell) const;

  /// Whether it finds at least half of them.
  bool finds_most(std::span<const ListRow> rows) const;

  /// One for each row; reading one that was not found will say so. Throws UsageError if two places fit.
  std::vector<Source> locate(std::span<const ListRow> rows) const;

 private:
  /// Rows that begin with `prefix` go on from `folder`.
  struct Start {
    std::string prefix;
    std::string folder;
    auto operator<=>(const Start&) const = default;
  };

  std::string tidied(const std::string& cell) const;
  std::vector<std::string> probes_of(std::span<const ListRow> rows) const;
  std::pair<std::string, size_t> best_plain_start(const std::vector<std::string>& probes) const;
  void require_one_file(const std::string& path) const;
  std::map<Start, const Source*> matches(const std::string& path) const;
  std::optional<Start> common_start(const std::vector<std::string>& probes) const;
  std::vector<Start> likeliest(std::vector<Start> starts) const;
  Source from(const Start& start, const std::string& path) const;
  Source anywhere(const std::string& path, const std::string& otherwise_in) const;

  std::string list_;
  std::optional<Split> split_;  // Whose folders it probably means.
  std::vector<std::string> plain_starts_;
  Sources* sources_;
  ImageIndex* index_;
};

}  // namespace vit
