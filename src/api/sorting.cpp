#include "vit/sorting.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "api/guard.h"
#include "base/random.h"
#include "dataset/sorted_folder.h"
#include "dataset/source.h"
#include "label/folder_names.h"
#include "label/real_path.h"
#include "label/sort_record.h"

namespace vit {
namespace {

constexpr std::array kActions{"copy", "link", "move"};

/// A link that leads nowhere has its name too.
bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

std::string hash_of(std::string_view bytes) { return fmt::format("{:016x}", hash_bytes(bytes)); }

void copy_photo(const Source& from, std::string_view bytes, const fs::path& to, bool durable) {
  write_file(to, bytes, durable);
  if (from.archive) return;
  std::error_code unsupported;  // As on a memory card.
  fs::permissions(to, fs::status(from.path).permissions(), unsupported);
  fs::last_write_time(to, fs::last_write_time(from.path), unsupported);
}

/// To another disk, the original goes only once its copy is safe. A link is followed, since it may be relative.
void move_photo(const fs::path& from, const fs::path& to) {
  std::error_code error;
  const bool is_link = fs::is_symlink(from);
  if (!is_link) fs::rename(from, to, error);
  if (!is_link && error != std::errc::cross_device_link) {
    if (error) fail("{}", error.message());
    return;
  }
  copy_photo({from}, read_file(from), to, /*durable=*/true);
  for (const fs::path& folder : {to.parent_path(), to.parent_path() / ".."}) fsync(File(folder, O_RDONLY).descriptor());
  if (fs::remove(from, error); !error) return;
  fs::remove(to);
  fail("{}", error.message());
}

/// Where an entry's photo is now. It may have been put in another class's folder by hand.
std::optional<fs::path> find_photo(const fs::path& folder, const SortRecord::Entry& entry) {
  const auto is_it = [&](const fs::path& path) {
    return fs::is_regular_file(path) && hash_of(read_file(path)) == entry.hash;
  };
  if (is_it(folder / entry.to)) return folder / entry.to;
  for (const fs::path& other : fs::directory_iterator(folder)) {
    if (is_it(other / entry.to.filename())) return other / entry.to.filename();
  }
  return std::nullopt;
}

/// One photo's failure does not stop the others.
Placement attempt(const std::string& from, const std::function<Placement()>& work) {
  try {
    return guarded(work);
  } catch (const Error& error) {
    return {.from = from, .error = error.what()};
  }
}

}  // namespace

struct SortedFolder::State {
  std::vector<std::string> folders_for(const Prediction& prediction) const {
    if (prediction.is_unfamiliar()) return {kUnfamiliarFolder};
    std::vector<std::string> folders;
    for (const ClassProbability& each : has_tags ? prediction.tags : std::vector{prediction.top.at(0)}) {
      if (each.probability >= options.min_confidence) folders.push_back(class_folders.at(each.index));
    }
    if (folders.empty()) folders.emplace_back(has_tags && prediction.tags.empty() ? kUntaggedFolder : kUnsureFolder);
    return folders;
  }

  std::optional<fs::path> earlier_place(const fs::path& from, const std::string& hash, const fs::path& folder) const {
    for (auto [each, end] = record.entries().equal_range(from); each != end; ++each) {
      const SortRecord::Entry& entry = each->second;
      if (entry.action == "move" || entry.hash != hash || (has_tags && entry.to.parent_path() != folder)) continue;
      if (has_tags && !is_taken(out / entry.to)) continue;
      if (auto found = fs::exists(out) ? find_photo(out, entry) : std::nullopt) return found;
    }
    return std::nullopt;
  }

  bool was_ever_put_in(const fs::path& from, const fs::path& folder) const {
    const auto [first, end] = record.entries().equal_range(from);
    return std::any_of(first, end, [&](const auto& entry) { return entry.second.to.parent_path() == folder; });
  }

  fs::path free_name(const fs::path& folder, const fs::path& file) {
    fs::path name = folder / file;
    for (int number = 2; is_taken(out / name) || !promised.insert(name).second; ++number)
      name = folder / fmt::format("{}-{}{}", file.stem().string(), number, file.extension().string());
    return name;
  }

  Placement place(const std::string& path, const fs::path& folder) {
    const Source source = sources.find(path);
    if (source.archive && options.transfer != Transfer::copy) fail("a photo in an archive can only be copied");
    const std::string bytes = source.read();
    const fs::path from = real_path(path);
    const std::string hash = hash_of(bytes);
    const std::optional<fs::path> earlier = earlier_place(from, hash, folder);
    const bool is_outdated = earlier && !was_ever_put_in(from, folder) && earlier->parent_path() != out / folder;
    if (earlier && options.transfer != Transfer::move) return {path, *earlier, /*was_there=*/true, "", is_outdated};

    // A photo that is moved takes the place of its own copy or link.
    const fs::path name = earlier ? earlier->lexically_relative(out) : free_name(folder, from.filename());
    const fs::path to = out / name;
    record.add({kActions.at(static_cast<size_t>(options.transfer)), from, name, hash});
    if (options.dry_run) return {path, to};
    make_folder(to.parent_path());
    switch (options.transfer) {
      case Transfer::copy:
        copy_photo(source, bytes, to, /*durable=*/false);
        break;
      case Transfer::link:
        fs::create_symlink(from, to);
        break;
      case Transfer::move:
        move_photo(from, to);
        break;
    }
    return {.from = path, .to = to, .is_outdated = is_outdated};
  }

  SortOptions options;
  fs::path out;
  bool has_tags;
  std::vector<std::string> class_folders;
  SortRecord record;
  Sources sources;
  std::set<fs::path> promised;  // For a dry run, whose names no file takes.
};

SortedFolder::SortedFolder(const SortOptions& options, const Classifier& classifier) {
  const bool has_tags = classifier.task() == TaskKind::multilabel;
  if (classifier.task() == TaskKind::regression)
    fail<UsageError>("this model gives a number, so it has no classes to sort into; `vit predict --csv` lists them");
  if (has_tags && options.transfer == Transfer::move)
    fail<UsageError>("a photo may get several tags, so it cannot be moved to one folder; copy it, or use --link");
  const fs::path out = expand_home(options.out);
  classifier.require_outside_data(out, options.inputs);
  guarded([&] {
    state_ = std::make_unique<State>(options, out, has_tags, folder_names(classifier.classes()),
                                     SortRecord(out, !options.dry_run), Sources());
  });
}

SortedFolder::~SortedFolder() = default;

std::vector<Placement> SortedFolder::add(const std::string& path, const Prediction& prediction) {
  if (!prediction.error.empty()) return {{.from = path, .error = prediction.error}};
  std::vector<Placement> placements;
  for (const std::string& folder : state_->folders_for(prediction))
    placements.push_back(attempt(path, [&] { return state_->place(path, folder); }));
  return placements;
}

std::vector<Placement> undo_moves(const std::string& folder, bool dry_run) {
  return guarded([&] {
    const fs::path out = expand_home(folder);
    const auto is_move = [](const SortRecord::Entry& entry) { return entry.action == "move"; };
    if (std::ranges::none_of(SortRecord(out, /*writes=*/false).entries() | std::views::values, is_move))
      fail("{}: `vit sort --move` has put nothing there to take back", folder);
    SortRecord record(out, !dry_run);
    std::vector<Placement> placements;
    for (SortRecord::Entry entry : std::vector(std::from_range, record.entries() | std::views::values)) {
      if (!is_move(entry)) continue;
      placements.push_back(attempt(out / entry.to, [&]() -> Placement {
        const auto now = find_photo(out, entry);
        const bool is_home = fs::is_regular_file(entry.from) && hash_of(read_file(entry.from)) == entry.hash;
        if (!is_home && !now) fail("it is no longer there as it was, so it cannot go back to {}", entry.from.string());
        if (!is_home && is_taken(entry.from)) fail("another file is at {} now", entry.from.string());
        if (!is_home && !dry_run) {
          make_folder(entry.from.parent_path());
          move_photo(*now, entry.from);
        }
        entry.action = "undo";
        record.add(entry);
        return {now.value_or(out / entry.to), entry.from, is_home};
      }));
    }
    return placements;
  });
}

}  // namespace vit
