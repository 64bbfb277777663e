#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

constexpr std::string_view kPartialExtension = ".partial";

template <class Result>
Result checked(Result result) {
  if (result < 0) fail("{}", std::generic_category().message(errno));
  return result;
}

fs::path partial_name(const fs::path& path) {
  std::random_device entropy;
  return path.parent_path() / fmt::format(".{}.{:08x}{}", path.filename().string(), entropy(), kPartialExtension);
}

std::pair<int64_t, int64_t> write_time(const File& file) {
  struct stat status{};
  checked(fstat(file.descriptor(), &status));
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

std::string writing(const fs::path& path) { return "cannot write " + path.string(); }

char* map(char* place, size_t size, int protection, int flags, int descriptor) {
  void* address = mmap(place, size, protection, MAP_PRIVATE | flags, descriptor, 0);
  checked(address == MAP_FAILED ? -1 : 0);
  return static_cast<char*>(address);
}

}  // namespace

File::File(const fs::path& path, int flags) : descriptor_(checked(open(path.c_str(), flags | O_CLOEXEC, 0666))) {}

File::~File() { close(descriptor_); }

std::unique_ptr<File> File::temporary() {
  const fs::path path = partial_name(fs::temp_directory_path() / "vit");
  auto file = with_error_prefix(writing(path), [&] { return std::make_unique<File>(path, O_RDWR | O_CREAT | O_EXCL); });
  fs::remove(path);
  return file;
}

size_t File::size() const {
  struct stat status{};
  checked(fstat(descriptor_, &status));
  if (S_ISDIR(status.st_mode)) fail("is a folder, not a file");
  return static_cast<size_t>(status.st_size);
}

std::string File::read(size_t offset, size_t count) const {
  std::string bytes(count, '\0');
  size_t done = 0;
  while (done < count) {
    const ssize_t got = checked(pread(descriptor_, &bytes[done], count - done, static_cast<off_t>(offset + done)));
    if (got == 0) break;
    done += static_cast<size_t>(got);
  }
  bytes.resize(done);
  return bytes;
}

void File::append(std::string_view bytes) const {
  while (!bytes.empty()) {
    bytes.remove_prefix(static_cast<size_t>(checked(write(descriptor_, bytes.data(), bytes.size()))));
  }
}

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)), partial_(partial_name(path_)), file_(with_error_prefix(writing(path_), [&] {
        return std::make_unique<File>(partial_, O_WRONLY | O_CREAT | O_EXCL);
      })) {}

AtomicFile::~AtomicFile() {
  if (file_) unlink(partial_.c_str());
}

void AtomicFile::append(std::string_view bytes) const {
  with_error_prefix(writing(path_), [&] { file_->append(bytes); });
}

void AtomicFile::overwrite_start(std::string_view bytes) const {
  with_error_prefix(writing(path_), [&] { checked(pwrite(file_->descriptor(), bytes.data(), bytes.size(), 0)); });
}

void AtomicFile::commit(bool durable) {
  with_error_prefix(writing(path_), [&] {
    if (durable) checked(fsync(file_->descriptor()));
    checked(rename(partial_.c_str(), path_.c_str()));
  });
  file_.reset();
}

bool AtomicFile::is_leftover(const fs::path& path) {
  const std::string tag = path.stem().extension();  // As partial_name draws it.
  return path.filename().string().starts_with('.') && path.extension() == kPartialExtension && tag.size() == 9 &&
         tag.find_first_not_of("0123456789abcdef", 1) == std::string::npos;
}

MappedFile::MappedFile(const fs::path& path) : file_(path, O_RDONLY), written_(write_time(file_)), size_(file_.size()) {
  if (size_ == 0) fail("the file is empty");
  data_ = map(nullptr, size_, PROT_READ, 0, file_.descriptor());
}

MappedFile::~MappedFile() { munmap(data_, size_); }

bool MappedFile::changed() const { return file_.size() != size_ || write_time(file_) != written_; }

void MappedFile::take_snapshot() const {
  map(data_, size_, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_ANONYMOUS, -1);
  for (size_t done = 0; done < size_;) {
    const ssize_t got = checked(pread(file_.descriptor(), data_ + done, size_ - done, static_cast<off_t>(done)));
    if (got == 0) fail("the file is cut off");
    done += static_cast<size_t>(got);
  }
}

void MappedFile::release_pages() const { map(data_, size_, PROT_READ, MAP_FIXED, file_.descriptor()); }

FileVersion version_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

std::string read_file(const fs::path& path) {
  return with_error_prefix(path.string(), [&] {
    const File file(path, O_RDONLY);
    std::string bytes;
    std::array<char, 1 << 16> block{};
    while (const ssize_t got = checked(read(file.descriptor(), block.data(), block.size()))) {
      bytes.append(block.data(), static_cast<size_t>(got));
    }
    return bytes;
  });
}

void write_file(const fs::path& path, std::string_view bytes, bool durable) {
  AtomicFile file(path);
  file.append(bytes);
  file.commit(durable);
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("cannot create the folder {}: {}", path.string(), error.message());
}

void replace_symlink(const fs::path& target, const fs::path& link) {
  const fs::path partial = partial_name(link);
  with_error_prefix(writing(link), [&] {
    checked(symlink(target.c_str(), partial.c_str()));
    const int renamed = rename(partial.c_str(), link.c_str());
    if (renamed < 0) unlink(partial.c_str());
    checked(renamed);
  });
}

std::string expand_home(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return std::string(path);
  return environment("HOME") + std::string(path.substr(1));
}

fs::path path_variable(const char* name, const fs::path& otherwise) {
  const std::string value = environment(name);
  return expand_home(value.empty() ? otherwise.native() : value);
}

fs::path user_cache_folder() { return path_variable("XDG_CACHE_HOME", "~/.cache"); }

fs::path absolute_path(const fs::path& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  const fs::path inner = fs::weakly_canonical(absolute_path(path));
  const fs::path outer = fs::weakly_canonical(absolute_path(folder));
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

void require_outside(const fs::path& written, std::span<const std::string> data) {
  for (const std::string& folder : data) {
    std::error_code error;
    if (fs::is_directory(folder, error) && is_inside(written, folder))
      fail<UsageError>("{} would be inside the data, in {}; choose a place outside it", written.string(), folder);
  }
}

}  // namespace vit
