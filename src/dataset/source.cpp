#include "dataset/source.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "dataset/naming.h"
#include "image/signature.h"

namespace vit {
namespace {

constexpr size_t kMaxFolderDepth = 64;
constexpr size_t kMostOpenArchives = 64;

/// `above` holds the real paths of the folders being walked, so that a link back to one of them is not followed.
void walk(const fs::path& folder, std::vector<fs::path>& above, std::vector<Source>& files, const Log& log) {
  if (above.size() > kMaxFolderDepth)
    fail("{}: folders are nested more than {} deep", folder.string(), kMaxFolderDepth);
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (std::ranges::any_of(above, [&](const fs::path& open) { return is_inside(open, real); })) return;
  const fs::directory_iterator entries(folder, error);
  if (error && above.empty()) fail("{}: {}", folder.string(), error.message());
  if (error) log.warn("skipping the folder {}: {}", folder.string(), error.message());
  above.push_back(real);
  for (const fs::directory_entry& entry : entries) {
    if (is_ignored(entry.path().filename())) continue;
    if (entry.is_directory(error)) {
      walk(entry.path(), above, files, log);
    } else if (entry.is_regular_file(error) || entry.is_symlink(error)) {
      files.push_back({entry.path()});
    }
  }
  above.pop_back();
}

std::string read_at_most(const Source& source, size_t limit, bool whole) {
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  const auto file = source.archive ? nullptr : std::make_unique<File>(source.path, O_RDONLY | O_NONBLOCK);
  const size_t size = file ? file->size() : source.archive->size(source.entry);
  if (whole && size > limit) fail("the file is larger than the limit of {} MiB", limit >> 20);
  return file ? file->read(0, std::min(size, limit)) : source.archive->read(source.entry, limit);
}

}  // namespace

bool is_ignored(const fs::path& name) {
  return name.native().starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "$RECYCLE.BIN";
}

std::string Source::read() const {
  if (has_raw_extension(path)) fail("it is a camera's RAW file; export it as a JPEG");
  return read_at_most(*this, kMaxFileBytes, true);
}

std::string Source::read_start(size_t bytes) const { return read_at_most(*this, bytes, false); }

bool Source::exists() const {
  std::error_code error;
  const fs::file_status status = archive ? fs::file_status(fs::file_type::regular) : fs::status(path, error);
  return fs::exists(status) && !fs::is_directory(status);
}

bool Source::is_image() const {
  try {
    return has_image_extension(path) || has_image_signature(read_start(kSignatureBytes));
  } catch (const Error&) {
    return false;
  }
}

std::vector<const Source*> with_any_extension(std::string_view path_without_extension,
                                              const std::vector<Source>& files) {
  const std::string start = std::string(path_without_extension) + ".";
  std::vector<const Source*> found;
  for (auto file = std::ranges::lower_bound(files, start, {}, &Source::path);
       file != files.end() && file->path.starts_with(start); ++file) {
    if (file->path.find_first_of("./", start.size()) == std::string::npos) found.push_back(&*file);
  }
  return found;
}

void leave_out_raw_files(std::vector<Source>& files, const std::string& root, const Log& log) {
  const auto is_raw = [](const Source& file) { return has_raw_extension(file.path); };
  const auto first = std::ranges::find_if(files, is_raw);
  if (first == files.end()) return;
  const std::string example(last_name(first->path));
  log.warn("{}: left out {} RAW files, such as {}; to use them, export them as JPEGs", root,
           std::erase_if(files, is_raw), example);
}

const Sources::Mount* Sources::mount_of(const std::string& folder) {
  if (const auto known = mounts_.find(folder); known != mounts_.end()) return known->second.get();
  std::shared_ptr<Mount> mount;
  std::error_code error;
  const fs::file_status status = fs::status(folder, error);
  const std::string parent(folder_of(folder));
  if (fs::is_regular_file(status)) {
    if (auto archive = Archive::open(folder, encoding_)) {
      mount = std::make_shared<Mount>(folder, std::move(archive));
      const auto& names = mount->archive->names();
      for (size_t entry = 0; entry < names.size(); ++entry) mount->entries[names[entry]] = entry;
    }
  } else if (!fs::exists(status) && !parent.empty() && mount_of(parent) != nullptr) {
    return (mounts_[folder] = mounts_[parent]).get();
  }
  return (mounts_[folder] = mount).get();
}

Source Sources::find(const std::string& path) {
  if (const Mount* mount = mount_of(std::string(folder_of(path)))) {
    const auto found = mount->entries.find(fs::path(path).lexically_relative(mount->root).lexically_normal().native());
    if (found != mount->entries.end()) return {path, mount->archive, found->second};
  }
  return {path};
}

void Sources::forget_stale() {
  std::erase_if(mounts_, [](const auto& entry) {
    const auto& [folder, mount] = entry;
    return !mount || mount->root != folder || mount->archive->version() != version_of(folder);
  });
  if (mounts_.size() > kMostOpenArchives) mounts_.clear();
}

std::optional<std::vector<Source>> Sources::list(const std::string& path) {
  std::vector<Source> files;
  std::error_code error;
  if (fs::is_directory(path, error)) {
    std::vector<fs::path> above;
    walk(path, above, files, log_);
  } else if (const Mount* mount = has_image_extension(path) ? nullptr : mount_of(path)) {
    const std::string prefix = (fs::path(path) / "").string();
    for (const auto& [name, entry] : mount->entries) {
      const std::string full = (mount->root / name).string();
      if (!name.empty() && full.starts_with(prefix) && std::ranges::none_of(fs::path(name), is_ignored)) {
        files.push_back({full, mount->archive, entry});
      }
    }
    if (files.empty() && mount->root != path) return std::nullopt;
  } else {
    return std::nullopt;
  }
  std::ranges::sort(files, {}, &Source::path);
  return files;
}

}  // namespace vit
