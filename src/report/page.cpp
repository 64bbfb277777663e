#include "report/page.h"

#include <openssl/evp.h>

#include <inja/inja.hpp>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "image/decode.h"
#include "image/encode.h"
#include "store/run_folder.h"

namespace vit {
namespace {

constexpr int64_t kThumbnailSide = 160;

constexpr std::string_view kFrame =
#include "frame.html.inc"
    ;

bool is_own_page(const fs::path& path) {
  constexpr size_t kThroughTitle = 1024;
  const std::string start = with_error_prefix(path.string(), [&] { return Source{path}.read_start(kThroughTitle); });
  return start.starts_with(kFrame.substr(0, kFrame.find("<head>"))) && start.contains("<title>vit: ");
}

}  // namespace

std::string render_page(std::string_view body, const nlohmann::json& data) {
  inja::Environment templates;
  templates.set_html_autoescape(true);
  templates.set_search_included_templates_in_files(false);
  templates.add_callback("percent", 1, [](const inja::Arguments& share) {
    return share[0]->is_null() ? "–" : fmt::format("{:.1f}%", 100 * share[0]->get<double>());
  });
  templates.add_callback("text", 1, [](const inja::Arguments& name) { return printable(name[0]->get<std::string>()); });
  templates.include_template("body", templates.parse(body));
  return templates.render(kFrame, data);
}

std::string data_url(const Image& image) {
  const std::string jpeg = encode_jpeg(shrunk_to(image, kThumbnailSide));
  std::vector<unsigned char> letters(jpeg.size() / 3 * 4 + 5);
  const int count = EVP_EncodeBlock(letters.data(), reinterpret_cast<const unsigned char*>(jpeg.data()),
                                    static_cast<int>(jpeg.size()));
  return "data:image/jpeg;base64," + std::string(letters.begin(), letters.begin() + count);
}

std::vector<std::string> thumbnails(std::span<const Source> files, const PixelReading& reading) {
  std::vector<std::string> urls(files.size());
  parallel_for(std::ssize(files), [&](int64_t i) {
    try {
      urls[i] = data_url(decode_image(files[i].read(), kThumbnailSide / 2, reading));
    } catch (const Error&) {
      urls[i] = "data:,";
    }
  });
  return urls;
}

std::string short_path(const std::string& path) {
  return fs::path(path).parent_path().filename() / fs::path(path).filename();
}

void check_page_name(const fs::path& path, const std::vector<std::string>& data) {
  if (path.extension() != ".html") fail<UsageError>("{}: a report's name must end in .html", path.string());
  if (path.filename() == kReportFile && is_started_run(path.parent_path()))
    fail<UsageError>("{} is that run's own report; choose another name", path.string());
  require_outside(path, data);
  if (fs::exists(path) && !fs::is_empty(path) && !is_own_page(path))
    fail<UsageError>("{} is there already, and vit did not write it; remove it, or choose another name", path.string());
  const AtomicFile trial(path);
}

}  // namespace vit
