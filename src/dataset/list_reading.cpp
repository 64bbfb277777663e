#include "dataset/list_reading.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

List parse(const Source& list, const DataSettings& settings, ListUse use, const ImageFinder& finder) {
  const std::string text = with_error_prefix(list.path, [&] { return list_text(list.read(), settings); });
  return parse_list(text, list.path, settings, use, [&](const std::string& cell) { return finder.finds(cell); });
}

}  // namespace

ImageIndex images_around(const std::string& list, const DataSettings& settings, Sources& sources) {
  fs::path root = fs::path(list).parent_path();
  if (has_word(root.filename().native(), {"meta", "metadata", "labels", "annotations", "lists", "splits"}))
    root = root.parent_path();
  if (!settings.root.empty()) root = absolute_path(settings.root);
  return {root, [root, settings, &sources] {
            auto files = sources.list(root);
            if (!files) fail("{}: no such folder, for data.root", root.string());
            std::erase_if(*files, [&](const Source& file) {
              return !file.is_image() || is_excluded(file.path, root.native(), settings);
            });
            return std::move(*files);
          }};
}

LocatedList read_list(const Source& list, const DataSettings& settings, ListUse use, Sources& sources,
                      ImageIndex& index) {
  const ImageFinder finder(list.path, use, settings, sources, index);
  LocatedList result{parse(list, settings, use, finder), list.path};
  if (result.rows.empty()) fail("{}: the list is empty", list.path);
  result.files = finder.locate(result.rows);
  size_t kept = 0;
  for (size_t i = 0; i < result.rows.size(); ++i) {
    // A file's name may be any bytes, so only a missing one shows that the list has another encoding.
    if (const std::string& path = result.rows[i].path; !is_utf8(path) && !result.files[i].exists())
      fail("{}: the path `{}` is not UTF-8; {}", list.path, valid_utf8(path), kEncodingAdvice);
    if (is_excluded(result.files[i].path, index.root(), settings)) continue;
    std::swap(result.rows[kept], result.rows[i]);
    std::swap(result.files[kept++], result.files[i]);
  }
  if (kept == 0) fail<UsageError>("{}: data.exclude leaves none of its images", list.path);
  result.rows.resize(kept);
  result.files.resize(kept);
  return result;
}

std::optional<LocatedList> glance_at_list(const Source& list, const DataSettings& settings, Sources& sources,
                                          ImageIndex& index) {
  const ImageFinder finder(list.path, ListUse::glance, settings, sources, index);
  LocatedList result{{}, list.path};
  try {
    result = {parse(list, settings, ListUse::glance, finder), list.path};
  } catch (const UsageError&) {
    throw;
  } catch (const Error&) {
    // Any other text may lie among the images, but one that is called a list must not be passed over.
    const bool is_table = list.path.ends_with(".csv") || list.path.ends_with(".jsonl");
    if (is_table && has_word(stem_of(list.path), {"labels", "metadata", "train", "classes"})) throw;
  }
  if (!finder.finds_most(result.rows)) return std::nullopt;
  result.files = finder.locate(result.rows);
  return result;
}

std::optional<std::vector<Source>> images_in(const std::string& path, const DataSettings& settings, Sources& sources,
                                             const Log& log) {
  auto files = sources.list(path);
  if (!files) return std::nullopt;
  const std::string root = path.substr(0, path.find_last_not_of('/') + 1);
  std::erase_if(*files, [&](const Source& file) { return is_excluded(file.path, root, settings); });
  leave_out_raw_files(*files, path, log);
  std::erase_if(*files, [](const Source& file) { return !file.is_image(); });
  return files;
}

LocatedList read_paths(const Source& list, const DataSettings& settings, Sources& sources) {
  ImageIndex index = images_around(list.path, settings, sources);
  return read_list(list, settings, ListUse::paths, sources, index);
}

std::vector<Source> find_photos(const DataSettings& settings, const Log& log) {
  Sources sources(settings.encoding, log);
  if (auto images = images_in(settings.path, settings, sources, log)) return *std::move(images);
  const Source list = sources.find(settings.path);
  if (!list.exists()) fail("{}: no such file or folder", settings.path);
  return read_paths(list, settings, sources).files;
}

bool is_excluded(const std::string& path, std::string_view root, const DataSettings& settings) {
  if (settings.exclude.empty()) return false;
  const std::string below = path.substr(is_below(path, root) ? root.size() + 1 : 0);
  std::vector<std::string> names = split(below, '/');
  names.push_back(below);
  return std::ranges::any_of(settings.exclude, [&](std::string pattern) {
    if (pattern.ends_with('/')) pattern.pop_back();
    return std::ranges::any_of(names, [&](const std::string& name) {
      return fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD | FNM_LEADING_DIR) == 0;
    });
  });
}

}  // namespace vit
