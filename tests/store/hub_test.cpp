// The hub client against two loopback servers: a hub, and the store that it sends large files to.

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <atomic>
#include <csignal>

#include "base/text.h"
#include "support/server.h"
#include "support/support.h"

namespace vit::test {
namespace {

constexpr auto kCommit = "0123456789012345678901234567890123456789";

std::string digest(const std::string& bytes, const EVP_MD* kind) {
  std::vector<unsigned char> sum(EVP_MD_get_size(kind));
  EVP_Digest(bytes.data(), bytes.size(), sum.data(), nullptr, kind, nullptr);
  return fmt::format("{:02x}", fmt::join(sum, ""));
}

std::string response(int status, const std::string& headers, size_t length = 0, const std::string& body = "") {
  return fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status, length, headers,
                     body);
}

class Hub : public InTempFolder {
 protected:
  enum class Fault : uint8_t { none, lost, wrong_bytes, escaping_etag, gated, silent };

  static std::string file(const std::string& name) {
    return read_file(source_file("tests/golden/families/hf_vit") / name);
  }

  std::string variables(const std::string& more = "") const {
    return fmt::format(
        "unset HF_HUB_CACHE HF_HUB_OFFLINE; export no_proxy=127.0.0.1 HF_HOME=home HF_TOKEN=secret HF_ENDPOINT={} {};",
        hub.url(), more);
  }

  Outcome run(const std::string& arguments = "info --ckpt org/tiny --json", const std::string& more = "") const {
    return vit(arguments, variables(more));
  }

  static int64_t weight_files_in_cache() {
    return std::ranges::count_if(fs::recursive_directory_iterator("home"), [](const fs::directory_entry& entry) {
      return entry.is_regular_file() && entry.file_size() > 2000;
    });
  }

  std::string answer_as_hub(const std::string& request) {
    const std::string path = split(request, ' ')[1];
    while (fault == Fault::silent) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (const int status = busy.exchange(0)) return status > 0 ? response(status, "") : "";
    if (fault == Fault::gated) return response(401, "X-Error-Code: GatedRepo\r\n");
    if (path.starts_with("/org/tiny/resolve/main/"))
      return response(307, "Location: /moved/" + fs::path(path).filename().string() + "\r\n");
    if (!path.starts_with("/moved/")) return response(404, "");
    const std::string bytes = file(fs::path(path).filename());
    const std::string commit = fmt::format("X-Repo-Commit: {}\r\n", kCommit);
    if (path.ends_with(".json")) {
      const std::string etag = digest(fmt::format("blob {}", bytes.size()) + '\0' + bytes, EVP_sha1());
      return response(200, commit + "ETag: W/\"" + etag + "\"\r\n", bytes.size(),
                      request.starts_with("GET") ? bytes : "");
    }
    const std::string etag = fault == Fault::escaping_etag ? "../../../../escaped" : digest(bytes, EVP_sha256());
    return response(302, fmt::format("{}X-Linked-Etag: \"{}\"\r\nX-Linked-Size: {}\r\nLocation: {}/blob\r\n", commit,
                                     etag, bytes.size(), store.url()));
  }

  std::string answer_as_store(const std::string& request) {
    std::string bytes = file("model.safetensors");
    const size_t half = bytes.size() / 2;
    if (fault == Fault::lost) return response(404, "");
    if (fault == Fault::wrong_bytes) bytes.back() ^= 1;
    if (honours_ranges && request.contains(fmt::format("Range: bytes={}-", half)))
      return response(206, fmt::format("Content-Range: bytes {}-{}/{}\r\n", half, bytes.size() - 1, bytes.size()),
                      bytes.size() - half, bytes.substr(half));
    return response(200, "", bytes.size(), cuts_off.exchange(false) ? bytes.substr(0, half) : bytes);
  }

  std::atomic<Fault> fault = Fault::none;
  std::atomic<int> busy = 0;  ///< The hub's next status, or -1 for it to hang up.
  std::atomic<bool> cuts_off = false;
  std::atomic<bool> honours_ranges = true;
  Server store{[this](const std::string& request) { return answer_as_store(request); }};
  Server hub{[this](const std::string& request) { return answer_as_hub(request); }};
};

TEST_F(Hub, FillsTheSharedCacheAndThenLeavesTheNetworkAlone) {
  ASSERT_EQ(run().json()["model"]["embed_dim"], 12);
  const fs::path root = "home/hub/models--org--tiny";
  EXPECT_EQ(read_file(root / "refs/main"), kCommit);
  EXPECT_EQ(fs::read_symlink(root / "snapshots" / kCommit / "model.safetensors"),
            "../../blobs/" + digest(file("model.safetensors"), EVP_sha256()));
  const size_t asked = hub.requests().size();
  EXPECT_EQ(run().status, 0);
  EXPECT_EQ(hub.requests().size(), asked);
}

TEST_F(Hub, TheTokenGoesToTheHubAlone) {
  ASSERT_EQ(run().status, 0);
  EXPECT_THAT(hub.requests(), testing::Each(HasSubstr("Authorization: Bearer secret")));
  EXPECT_THAT(store.requests(), ElementsAre(Not(HasSubstr("secret"))));
}

TEST_F(Hub, ABrokenDownloadLeavesNoFileAndTheNextTryWorks) {
  for (const auto& [kind, words] : {std::pair{Fault::lost, "could not be downloaded"},
                                    {Fault::wrong_bytes, "hash is wrong"},
                                    {Fault::escaping_etag, "no valid commit, hash or size"},
                                    {Fault::gated, "HF_TOKEN"}}) {
    fault = kind;
    const Outcome outcome = run();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(words));
    EXPECT_EQ(weight_files_in_cache(), 0);
  }
  fault = Fault::none;
  EXPECT_EQ(run().status, 0);
}

TEST_F(Hub, ABusyHubIsAskedAgain) {
  for (const int status : {429, 503, -1}) {
    fs::remove_all("home");
    busy = status;
    EXPECT_EQ(run().status, 0) << status;
    EXPECT_EQ(busy, 0);
  }
}

TEST_F(Hub, ADownloadGoesOnWhereItWasCutOff) {
  for (const bool ranges : {true, false}) {
    fs::remove_all("home");
    honours_ranges = ranges;
    cuts_off = true;
    EXPECT_EQ(run().status, 0) << ranges;
    EXPECT_THAT(store.requests().back(), HasSubstr("Range: bytes="));
  }
}

TEST_F(Hub, ASignalStopsARunWhileTheHubIsSilent) {
  put_class_folders("photos", 3);
  fault = Fault::silent;
  const Process process("train photos --pretrained org/tiny", variables("HF_HUB_DOWNLOAD_TIMEOUT=600"));
  while (hub.requests().empty() && process.running()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  process.signal(SIGINT);
  EXPECT_EQ(process.wait().status, 130);
  fault = Fault::none;
}

TEST_F(Hub, CachedWeightsServeWithoutTheirPreprocessorWhenTheHubIsOutOfReach) {
  ASSERT_EQ(run().status, 0);
  fs::remove(fs::path("home/hub/models--org--tiny/snapshots") / kCommit / "preprocessor_config.json");
  const std::string closed = Server([](const std::string&) { return ""; }).url();
  EXPECT_EQ(run("info --ckpt org/tiny", "HF_ENDPOINT=" + closed).status, 0);
}

TEST_F(Hub, AnUnknownModelIsNamed) {
  EXPECT_THAT(run("info --ckpt org/other").err, HasSubstr("org/other: no such file or folder, and no such model"));
}

TEST_F(Hub, OfflineWithNothingCachedPointsToTheScratchRecipe) {
  put_class_folders("photos", 3);
  EXPECT_THAT(run("train photos", "HF_HUB_OFFLINE=1").err, HasSubstr("--config scratch.yaml"));
  EXPECT_TRUE(hub.requests().empty());
}

}  // namespace
}  // namespace vit::test
