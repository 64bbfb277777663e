#pragma once

#include "dataset/image_finder.h"

namespace vit {

/// A list, with the file that each row means.
struct LocatedList : List {
  std::string path;
  std::vector<Source> files;
};

/// What to search for the images of a list that was given by itself: `data.root`, or the folders around the list.
ImageIndex images_around(const std::string& list, const DataSettings& settings, Sources& sources);

LocatedList read_list(const Source& list, const DataSettings& settings, ListUse use, Sources& sources,
                      ImageIndex& index);

/// The first few rows, if the file is a list and they name images that are there.
std::optional<LocatedList> glance_at_list(const Source& list, const DataSettings& settings, Sources& sources,
                                          ImageIndex& index);

/// The images in a folder or an archive, in sorted order. Nothing if `path` is neither.
std::optional<std::vector<Source>> images_in(const std::string& path, const DataSettings& settings, Sources& sources,
                                             const Log& log);

/// The files that a list's rows mean, whatever labels it has.
LocatedList read_paths(const Source& list, const DataSettings& settings, Sources& sources);

/// Those of `settings.path`, whichever of the three it is.
std::vector<Source> find_photos(const DataSettings& settings, const Log& log);

/// Whether `data.exclude` has a pattern for the file's name, one of its folders, or its path below `root`.
bool is_excluded(const std::string& path, std::string_view root, const DataSettings& settings);

}  // namespace vit
