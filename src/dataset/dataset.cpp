#include "dataset/dataset.h"

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "base/text.h"
#include "dataset/list_file.h"

namespace vit {
namespace {

std::optional<Split> split_named(std::string_view name) {
  static const std::map<std::string, Split> kNames{
      {"train", Split::train},    {"training", Split::train}, {"val", Split::val},   {"valid", Split::val},
      {"validation", Split::val}, {"eval", Split::val},       {"test", Split::test}, {"testing", Split::test}};
  const auto found = kNames.find(lowercase(name));
  return found != kNames.end() ? std::optional(found->second) : std::nullopt;
}

/// The folders between `root` and the file, as one path.
std::string_view folders_of(const Source& file, const fs::path& root) {
  const std::string_view below = std::string_view(file.path).substr(root.native().size() + 1);
  const size_t slash = below.rfind('/');
  return slash == std::string_view::npos ? "" : below.substr(0, slash);
}

std::string_view top_of(std::string_view folders) { return folders.substr(0, folders.find('/')); }
std::string_view leaf_of(std::string_view folders) { return folders.substr(folders.rfind('/') + 1); }

/// The class in `<class>_<n>.png` or `<class>.<n>.png`. A camera's prefix is no class.
std::optional<std::string> label_in_name(const Source& file) {
  const std::string stem = fs::path(file.path).stem().string();
  const size_t mark = stem.find_last_not_of("0123456789");
  if (mark == std::string::npos || mark == 0 || mark + 1 == stem.size()) return std::nullopt;
  if (stem[mark] != '_' && stem[mark] != '.') return std::nullopt;
  static const std::set<std::string> kCameras{"img", "dsc", "dscn", "dscf", "pxl", "dji", "image", "screenshot"};
  if (kCameras.contains(lowercase(stem.substr(0, stem.find_first_of("_."))))) return std::nullopt;
  return canonical_name(stem.substr(0, mark));
}

std::vector<std::string> sorted(const std::set<std::string>& names) {
  std::vector<std::string> result(names.begin(), names.end());
  std::ranges::sort(result, natural_less);
  return result;
}

/// Decides between the first and the last folder of each path, or refuses to.
LabelLevel choose_level(const std::set<std::string_view>& paths, const std::set<std::string>& known,
                        const fs::path& root) {
  std::set<std::string> tops;
  std::set<std::string> leaves;
  size_t tops_with_images = 0;
  for (const std::string_view path : paths) {
    tops.insert(canonical_name(top_of(path)));
    leaves.insert(canonical_name(leaf_of(path)));
    tops_with_images += top_of(path) == path ? 1 : 0;
  }
  if (std::ranges::includes(known, tops) != std::ranges::includes(known, leaves)) {
    return std::ranges::includes(known, tops) ? LabelLevel::top : LabelLevel::leaf;
  }
  if (2 * tops_with_images >= tops.size() || leaves.size() == 1 || paths.size() == tops.size()) return LabelLevel::top;
  fail<UsageError>(
      "{}: images lie more than one folder deep, and either level could be the class. The top level gives {} classes "
      "({}); the last gives {} ({}). Choose with --set data.label_level=top or leaf",
      root.string(), tops.size(), first_few(sorted(tops)), leaves.size(), first_few(sorted(leaves)));
}

/// `paths` are the folders below `root` that hold images.
void warn_of_empty_folders(const fs::path& root, const std::set<std::string_view>& paths, const Log& log) {
  std::set<std::string> empty;
  std::error_code error;  // An archive has no folders to list.
  for (const fs::directory_entry& entry : fs::directory_iterator(root, error)) {
    if (entry.is_directory(error) && !is_ignored(entry.path().filename())) empty.insert(entry.path().filename());
  }
  for (const std::string_view path : paths) empty.erase(std::string(top_of(path)));
  if (!empty.empty()) log.warn("{}: ignoring folders with no images: {}", root.string(), first_few(sorted(empty)));
}

/// A list's paths start from its own folder or from the working folder, whichever has the files.
fs::path base_of(const List& list, const Source& file, Sources& sources) {
  constexpr size_t kProbes = 64;
  const fs::path beside = fs::path(file.path).parent_path();
  int64_t lead = 0;
  for (size_t i = 0; i < list.rows.size(); i += 1 + list.rows.size() / kProbes) {
    const fs::path near = beside / list.rows[i].path;
    const fs::path here = fs::absolute(list.rows[i].path);
    std::error_code error;
    if (fs::exists(near, error) && fs::exists(here, error) && read_file(near) != read_file(here)) {
      fail<UsageError>("{}: `{}` could be {} or {}, which differ; run from the list's folder, or use absolute paths",
                       file.path, list.rows[i].path, near.string(), here.string());
    }
    lead += (sources.exists(near) ? 1 : 0) - (sources.exists(here) ? 1 : 0);
  }
  return lead >= 0 ? beside : fs::current_path();
}

}  // namespace

Dataset::Dataset(const std::string& path, DataSettings settings, std::set<std::string> known, Log log)
    : settings_(std::move(settings)), known_(std::move(known)), log_(std::move(log)) {
  all_.root = absolute_path(path);
  auto files = sources_.list(all_.root);
  if (!files) {
    if (!sources_.exists(all_.root)) fail("{}: no such file or folder", path);
    all_.files = {sources_.find(all_.root)};
    if (all_.files[0].is_image())
      fail<UsageError>("{}: is one image; give a folder, a list or an archive of labelled images", path);
    return;
  }
  std::vector<Source> others;
  for (Source& file : *files) (file.is_image() ? all_.files : others).push_back(std::move(file));
  if (all_.files.empty()) fail("{}: there are no images in it", path);
  all_ = unwrapped(std::move(all_), true);
  find_split_folders();
  if (!has_splits()) find_lists(others);
}

/// Goes down through folders that hold everything.
Dataset::Folder Dataset::unwrapped(Folder folder, bool keep_splits) const {
  while (true) {
    const std::string_view top = top_of(folders_of(folder.files.front(), folder.root));
    const bool holds_all = !top.empty() && std::ranges::all_of(folder.files, [&](const Source& file) {
      return top_of(folders_of(file, folder.root)) == top;
    });
    if (!holds_all || known_.contains(canonical_name(top)) || (keep_splits && split_named(top))) return folder;
    folder.root /= top;
  }
}

void Dataset::find_split_folders() {
  std::map<std::string_view, Folder> folders;
  for (const Source& file : all_.files) {
    const std::string_view top = top_of(folders_of(file, all_.root));
    if (!top.empty()) folders.try_emplace(top, all_.root / top).first->second.files.push_back(file);
  }
  std::vector<std::string> others;
  for (auto& [name, folder] : folders) {
    const auto split = known_.contains(std::string(name)) && folders.size() == 1 ? std::nullopt : split_named(name);
    if (!split || !splits_.try_emplace(*split, std::move(folder)).second) others.emplace_back(name);
  }
  // Beside `bus` and `car`, a lone `train` is a class.
  if (splits_.size() == 1 && !others.empty()) splits_.clear();
  if (has_splits() && !others.empty()) log_.warn("{}: ignoring the folders {}", all_.root.string(), first_few(others));
}

/// Images that carry no labels may have lists beside them.
void Dataset::find_lists(const std::vector<Source>& others) {
  const bool flat =
      std::ranges::all_of(all_.files, [&](const Source& file) { return folders_of(file, all_.root).empty(); });
  if (!flat || std::ranges::all_of(all_.files, [](const Source& file) { return label_in_name(file).has_value(); }))
    return;
  std::vector<Folder> lists;
  for (const Source& file : others) {
    const fs::path path = file.path;
    const std::string stem = lowercase(path.stem().string());
    const std::string extension = lowercase(path.extension().string());
    if ((extension != ".txt" && extension != ".csv" && extension != ".tsv") || stem == "readme" || stem == "license")
      continue;
    lists.push_back({path, {file}});
    if (const auto split = split_named(stem)) splits_.try_emplace(*split, lists.back());
  }
  if (!has_splits() && lists.size() == 1) all_ = lists[0];
}

Part Dataset::part(Split split) { return read(splits_.at(split)); }

Part Dataset::first_of(std::initializer_list<Split> splits) {
  for (const Split split : splits) {
    if (has(split)) return part(split);
  }
  return everything();
}

std::optional<Part> Dataset::labelled_part(Split split) {
  if (!has(split)) return std::nullopt;
  try {
    return part(split);
  } catch (const Error& error) {
    if (split != Split::test) throw;
    log_.warn("leaving out the test images: {}", error.what());
    return std::nullopt;
  }
}

Part Dataset::everything() {
  if (!has_splits()) return read(all_);
  Part whole{all_.root};
  for (const auto& [split, folder] : splits_) {
    Part one = read(folder);
    whole.from_list = one.from_list;
    std::ranges::move(one.samples, std::back_inserter(whole.samples));
  }
  return whole;
}

Part Dataset::read(const Folder& folder) {
  if (folder.root == folder.files.front().path) return read_list(folder.files.front());
  return with_groups(read_folders(unwrapped(folder, false)));
}

Part Dataset::read_list(const Source& list) {
  List parsed = parse_list(with_error_prefix(list.path, [&] { return list.read(); }), list.path, settings_);
  if (parsed.rows.empty()) fail("{}: the list is empty", list.path);
  for (ListRow& row : parsed.rows) {
    if (row.path.find('\\') != std::string::npos && !sources_.exists(row.path))
      std::ranges::replace(row.path, '\\', '/');
    row.path = expand_home(row.path);
  }
  const fs::path base = base_of(parsed, list, sources_);
  Part part{list.path, {}, true};
  part.samples.reserve(parsed.rows.size());
  for (ListRow& row : parsed.rows) {
    // `..` must go through links as the system takes it.
    const fs::path path =
        row.path.find("..") == std::string::npos ? (base / row.path).lexically_normal() : base / row.path;
    part.samples.push_back({sources_.find(path), std::move(row.label), std::move(row.group)});
  }
  return parsed.has_groups ? part : with_groups(std::move(part));
}

Part Dataset::read_folders(const Folder& folder) const {
  std::set<std::string_view> paths;
  std::vector<std::string> loose;
  for (const Source& file : folder.files) {
    const std::string_view folders = folders_of(file, folder.root);
    if (folders.empty()) loose.push_back(fs::path(file.path).filename());
    paths.insert(folders);
  }
  paths.erase("");
  Part part{folder.root};
  const std::string own_name = canonical_name(folder.root.filename().string());
  if (paths.empty()) {
    for (const Source& file : folder.files) {
      const auto label = known_.contains(own_name) ? own_name : label_in_name(file);
      if (!label) {
        fail("{}: found only one class, or none: it has no class folders, and `{}` is not named <class>_<number>",
             folder.root.string(), fs::path(file.path).filename().string());
      }
      part.samples.push_back({file, *label});
    }
    return part;
  }

  warn_of_empty_folders(folder.root, paths, log_);
  if (!loose.empty())
    log_.warn("{}: ignoring images that are in no class folder: {}", folder.root.string(), first_few(loose));
  const LabelLevel level =
      settings_.label_level != LabelLevel::automatic ? settings_.label_level : choose_level(paths, known_, folder.root);
  for (const Source& file : folder.files) {
    const std::string_view folders = folders_of(file, folder.root);
    if (!folders.empty())
      part.samples.push_back({file, canonical_name(level == LabelLevel::top ? top_of(folders) : leaf_of(folders))});
  }
  return part;
}

/// The group is the pattern's first capture, or all that it matched, in the path below the data's root.
Part Dataset::with_groups(Part part) const {
  if (settings_.group.empty()) return part;
  std::regex pattern;
  try {
    pattern = std::regex(settings_.group);
  } catch (const std::regex_error& error) {
    fail<UsageError>("data.group `{}` is neither a column nor a regular expression: {}", settings_.group, error.what());
  }
  const std::string root = (part.from_list ? fs::path(part.origin).parent_path() : fs::path(part.origin)) / "";
  bool any = false;
  for (Sample& sample : part.samples) {
    const std::string path = sample.source.path.substr(sample.source.path.starts_with(root) ? root.size() : 0);
    std::smatch match;
    if (std::regex_search(path, match, pattern)) sample.group = match.str(match.size() > 1 ? 1 : 0);
    any |= !sample.group.empty();
  }
  if (!any) fail<UsageError>("{}: data.group `{}` names no column and matches no path", part.origin, settings_.group);
  return part;
}

void write_list(const fs::path& path, const std::vector<Sample>& samples,
                const std::function<std::string(const Sample&)>& label_of) {
  std::vector<std::string> lines;
  lines.reserve(samples.size());
  for (const Sample& sample : samples) {
    lines.push_back(csv_field(sample.source.path, '\t') + '\t' + csv_field(label_of(sample), '\t') + '\n');
  }
  std::ranges::sort(lines);
  write_file(path, fmt::format("{}", fmt::join(lines, "")));
}

}  // namespace vit
