#include "support/support.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <jpeglib.h>
#include <png.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/random.h"
#include "base/text.h"
#include "image/resize.h"

namespace vit::test {

const char* const kTinyConfig =
    "model: {image_size: 16, patch_size: 4, embed_dim: 32, depth: 2, num_heads: 2}\n"
    "train: {epochs: 6, batch_size: 8, lr: 3e-3, log_steps: 5}\n";

void InTempFolder::SetUp() {
  std::string pattern = fs::temp_directory_path() / "vit-test-XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  folder_ = pattern;
  previous_ = fs::current_path();
  fs::current_path(folder_);
  setenv("VIT_CACHE", (folder_.string() + "-cache").c_str(), 1);
}

void InTempFolder::TearDown() {
  fs::current_path(previous_);
  fs::remove_all(folder_);
  fs::remove_all(folder_.string() + "-cache");
}

fs::path source_file(const std::string& relative) { return fs::path(VIT_SOURCE) / relative; }

fs::path real_data(const std::string& relative) {
  const std::string root = environment("VIT_TEST_DATA");
  return root.empty() ? fs::path() : fs::path(root) / relative;
}

void put(const fs::path& path, std::string_view bytes) {
  make_folder(fs::absolute(path).parent_path());
  write_file(path, bytes, false);
}

Image noise_image(int64_t width, int64_t height, uint64_t seed, int64_t channels) {
  Image image = Image::make(width, height, channels);
  Random random(seed);
  for (uint8_t& value : image.bytes()) value = static_cast<uint8_t>(random.bits());
  return image;
}

std::string png_of(const Image& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.width),
                .height = static_cast<png_uint_32>(image.height),
                .format = image.channels == 4 ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB};
  std::string bytes(static_cast<size_t>(image.size()) * 2 + 1024, '\0');
  size_t size = bytes.size();
  EXPECT_NE(png_image_write_to_memory(&png, bytes.data(), &size, 0, image.pixels.get(), 0, nullptr), 0);
  return bytes.substr(0, size);
}

std::string jpeg_of(const Image& image) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&info);
  std::string bytes(static_cast<size_t>(image.size()) * 4 + 4096, '\0');
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  unsigned long size = bytes.size();
  jpeg_mem_dest(&info, &out, &size);
  info.image_width = static_cast<JDIMENSION>(image.width);
  info.image_height = static_cast<JDIMENSION>(image.height);
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_start_compress(&info, TRUE);
  for (int64_t y = 0; y < image.height; ++y) {
    JSAMPROW row = image.at(0, y);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  return bytes.substr(0, size);
}

Image scene(uint64_t seed) { return resize(noise_image(6, 5, seed), {0, 0, 6, 5}, 128, 96, Interpolation::bicubic); }

std::string tinted_png(int colour, uint64_t seed) {
  const Image image = noise_image(20, 18, mix(seed, colour));
  for (int64_t i = 0; i < image.size(); ++i)
    image.bytes()[i] = static_cast<uint8_t>(image.bytes()[i] / 2 + (i % 3 == colour ? 128 : 0));
  return png_of(image);
}

std::string striped_png(bool level, uint64_t seed) {
  const Image image = noise_image(28, 28, seed);
  const int64_t phase = image.bytes()[0] % 2;
  const int cast = image.bytes()[1] * 3 / 8;
  for (int64_t i = 0; i < image.size(); ++i) {
    const int64_t line = level ? i / 3 / 28 : i / 3 % 28;
    image.bytes()[i] = static_cast<uint8_t>(image.bytes()[i] / 2 + cast + (line + phase) % 2 * 32);
  }
  return png_of(image);
}

void put_class_folders(const fs::path& folder, int per_class, uint64_t first_seed) {
  int colour = 0;
  for (const auto* name : {"red", "green", "blue"}) {
    for (int i = 0; i < per_class; ++i)
      put(folder / name / fmt::format("{}.png", first_seed + i), tinted_png(colour, first_seed + i));
    ++colour;
  }
}

void put_archive(const fs::path& path, const std::map<std::string, std::string>& files) {
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(), &archive_write_free);
  ASSERT_EQ(archive_write_set_format_filter_by_ext(writer.get(), path.c_str()), ARCHIVE_OK);
  ASSERT_EQ(archive_write_open_filename(writer.get(), path.c_str()), ARCHIVE_OK);
  for (const auto& [name, bytes] : files) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), &archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), bytes.data(), bytes.size());
  }
}

namespace {

pid_t start_shell(const std::string& script) {
  const pid_t id = fork();
  if (id == 0) {
    execl("/bin/bash", "bash", "-c", script.c_str(), nullptr);
    _exit(127);
  }
  return id;
}

std::string next_name() {
  static int count = 0;
  return fmt::format("{}/vit-output-{}-{}", fs::temp_directory_path().string(), getpid(), ++count);
}

}  // namespace

Process::Process(const std::string& arguments, const std::string& before, const std::string& launcher)
    : name_(next_name()),
      id_(start_shell(fmt::format("exec >{0}.out 2>{0}.err; {1} exec {2} '{3}' {4}", name_, before, launcher,
                                  VIT_PROGRAM, arguments))) {}

pid_t Process::last_descendant() const {
  pid_t id = id_;
  while (true) {
    const std::string children = read_file(fmt::format("/proc/{0}/task/{0}/children", id));
    if (children.empty()) return id;
    id = std::stoi(split(trim(children), ' ').back());
  }
}

void Process::signal(int number) const { kill(id_, number); }

bool Process::running() const {
  siginfo_t info{};
  return waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}

Outcome Process::wait() const {
  int status = 0;
  waitpid(id_, &status, 0);
  const auto take = [&](const char* suffix) {
    const std::string text = fs::exists(name_ + suffix) ? read_file(name_ + suffix) : "";
    fs::remove(name_ + suffix);
    return text;
  };
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), take(".out"), take(".err")};
}

Outcome vit_ok(const std::string& arguments, const std::string& before) {
  Outcome outcome = vit(arguments, before);
  EXPECT_EQ(outcome.status, 0) << "vit " << arguments << "\n" << outcome.err;
  return outcome;
}

}  // namespace vit::test
