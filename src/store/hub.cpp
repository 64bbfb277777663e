#include "store/hub.h"

#include <openssl/evp.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "store/http.h"
#include "weights/folder_config.h"

namespace vit {
namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

/// Whatever becomes part of a path in the cache must pass one of these two.
bool is_plain_word(std::string_view word) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !word.empty() && word[0] != '.' && std::ranges::all_of(word, allowed);
}

bool is_hash(std::string_view text) {
  return (text.size() == kSha1Digits || text.size() == kSha256Digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

fs::path hub_home() { return path_variable("HF_HOME", user_cache_folder() / "huggingface"); }

bool is_offline() {
  const std::string value = lowercase(environment("HF_HUB_OFFLINE"));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string hub_token() {
  const fs::path file = path_variable("HF_TOKEN_PATH", hub_home() / "token");
  const std::string given = environment("HF_TOKEN");
  return std::string(trim(given.empty() && fs::exists(file) ? read_file(file) : given));
}

/// An etag is a large file's SHA-256, or a small one's git object name.
class EtagCheck {
 public:
  EtagCheck(std::string etag, int64_t size) : etag_(std::move(etag)) {
    EVP_DigestInit_ex(context_.get(), etag_.size() == kSha256Digits ? EVP_sha256() : EVP_sha1(), nullptr);
    if (etag_.size() == kSha1Digits) add(fmt::format("blob {}", size) + '\0');
  }
  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }
  bool matches() {
    std::vector<unsigned char> digest(etag_.size() / 2);
    EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
    return fmt::format("{:02x}", fmt::join(digest, "")) == etag_;
  }

 private:
  std::string etag_;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), &EVP_MD_CTX_free};
};

class Repository {
 public:
  Repository(const std::string& name, Context context) : context_(std::move(context)) {
    const auto parts = split(name, '@');
    id_ = parts[0];
    revision_ = parts.size() > 1 ? parts[1] : "main";
    root_ =
        path_variable("HF_HUB_CACHE", hub_home() / "hub") / fmt::format("models--{}", fmt::join(split(id_, '/'), "--"));
  }

  /// With the hub in reach, a model also needs each of its side files, or the hub's word that there is none.
  std::optional<fs::path> cached(bool hub_in_reach) const {
    const fs::path reference = root_ / "refs" / revision_;
    const std::string commit = fs::exists(reference) ? std::string(trim(read_file(reference))) : revision_;
    const fs::path folder = root_ / "snapshots" / commit;
    const auto has = [&](const char* file) { return fs::exists(folder / file); };
    const auto* weights = std::ranges::find_if(kWeightFiles, has);
    if (!is_hash(commit) || !has("config.json") || weights == kWeightFiles.end()) return std::nullopt;
    if (!std::ranges::all_of(shards_of(folder / *weights), [](const fs::path& shard) { return fs::exists(shard); }))
      return std::nullopt;
    const auto is_settled = [&](const std::string& file) {
      return fs::exists(folder / file) || fs::exists(root_ / ".no_exist" / commit / file);
    };
    return !hub_in_reach || std::ranges::all_of(side_files(folder), is_settled) ? std::optional(folder) : std::nullopt;
  }

  fs::path download() {
    if (is_offline()) throw http::Unreachable("HF_HUB_OFFLINE is set");
    if (!fetch("config.json")) fail("no such file or folder, and no such model on the hub");
    check_family(snapshot());
    for (const std::string& file : side_files(snapshot())) {
      if (fetch(file)) continue;
      make_folder(root_ / ".no_exist" / commit_);
      write_file(root_ / ".no_exist" / commit_ / file, "");
    }
    const auto* weights = std::ranges::find_if(kWeightFiles, [&](const char* file) { return fetch(file); });
    if (weights == kWeightFiles.end()) fail("the hub has no {} or {} for it", kWeightFiles[0], kWeightFiles[1]);
    for (const fs::path& shard : shards_of(snapshot() / *weights)) {
      const std::string name = shard.filename();
      if (name != *weights && (!is_plain_word(name) || !fetch(name))) fail("the hub lacks its shard {}", name);
    }
    if (revision_ != commit_) {
      make_folder(root_ / "refs");
      write_file(root_ / "refs" / revision_, commit_);
    }
    return snapshot();
  }

 private:
  fs::path snapshot() const { return root_ / "snapshots" / commit_; }

  /// False if the hub has no such file.
  bool fetch(const std::string& file) {
    std::string endpoint = environment("HF_ENDPOINT");
    if (endpoint.empty()) endpoint = "https://huggingface.co";
    if (endpoint.ends_with('/')) endpoint.pop_back();
    const std::string url = fmt::format("{}/{}/resolve/{}/{}", endpoint, id_, revision_, file);
    auto [status, headers] = http::head(url, hub_token(), context_);
    if (status == 404) return false;
    if (status == 401 || status == 403) {
      fail(
          "no such file or folder, and the hub refused it (HTTP {}): check the name, or set HF_TOKEN if the model is "
          "private or gated",
          status);
    }
    if (status >= 400) throw http::Unreachable(fmt::format("HTTP {}", status));

    std::string etag = headers[headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"];
    std::erase_if(etag, [](char c) { return c == '"' || c == 'W' || c == '/'; });
    const auto size = parse_integer(headers[headers.contains("x-linked-size") ? "x-linked-size" : "content-length"]);
    const std::string commit = headers["x-repo-commit"];
    if (!is_hash(etag) || !is_hash(commit) || !size)
      fail("the hub's answer for {} has no valid commit, hash or size", file);
    if (!commit_.empty() && commit != commit_) fail("the model changed on the hub during the download; try again");
    commit_ = commit;

    if (!fs::exists(root_ / "blobs" / etag)) store(url, file, etag, *size);
    make_folder(snapshot());
    replace_symlink("../../blobs/" + etag, snapshot() / file);
    return true;
  }

  void store(const std::string& url, const std::string& file, const std::string& etag, int64_t size) const {
    if (size >= 1'000'000) context_.log.info("Downloading {} of {} ({} MB)", file, id_, size / 1'000'000);
    make_folder(root_ / "blobs");
    for (const fs::path& left : fs::directory_iterator(root_ / "blobs")) {  // By a download that was killed.
      std::error_code gone;
      const auto idle = fs::file_time_type::clock::now() - std::chrono::minutes(10);
      if (AtomicFile::is_leftover(left) && fs::last_write_time(left, gone) < idle) fs::remove(left, gone);
    }
    AtomicFile blob(root_ / "blobs" / etag);
    EtagCheck check(etag, size);
    int64_t received = 0;
    http::get(url, hub_token(), context_, [&](std::string_view bytes) {
      received += std::ssize(bytes);
      if (received > size) fail("the hub sent more than the {} bytes of {}", size, file);
      blob.append(bytes);
      check.add(bytes);
      context_.report({"Downloading", received >> 10, size >> 10, "KiB"});
    });
    if (received != size || !check.matches()) fail("{} arrived damaged: its size or hash is wrong; try again", file);
    blob.commit();
  }

  std::string id_;
  std::string revision_;
  std::string commit_;
  fs::path root_;
  Context context_;
};

}  // namespace

bool is_hub_name(const std::string& name) {
  const auto parts = split(name, '@');
  if (parts.empty() || parts.size() > 2 || (parts.size() == 2 && !is_plain_word(parts[1]))) return false;
  const auto words = split(parts[0], '/');
  return words.size() == 2 && std::ranges::all_of(words, is_plain_word);
}

fs::path fetch_from_hub(const std::string& name, const Context& context) {
  return with_error_prefix(name, [&] {
    Repository repository(name, context);
    if (const auto folder = repository.cached(!is_offline())) return *folder;
    try {
      return repository.download();
    } catch (const http::Unreachable& error) {
      if (const auto folder = repository.cached(/*hub_in_reach=*/false)) return *folder;
      fail(
          "it is not in the cache, and could not be downloaded ({}). Give a folder that holds the model; or to train "
          "with none, use --config scratch.yaml",
          error.what());
    }
  });
}

}  // namespace vit
