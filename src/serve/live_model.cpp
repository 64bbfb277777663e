#include "serve/live_model.h"

#include <sys/stat.h>

#include "serve/exchange.h"
#include "vit/text.h"

namespace vit::serve {
namespace {

constexpr std::chrono::milliseconds kBetweenLooks{250};

/// It has answered once, which shows that it can, and spares the first request the making of kernels.
Model working_model(const LoadOptions& options) {
  const auto model = std::make_shared<const Classifier>(options);
  constexpr std::array<uint8_t, 3> kGrey{128, 128, 128};
  model->predict(Pixels{kGrey.data(), 1, 1});
  return model;
}

std::string file_of(const Classifier& classifier) {
  const Description description = classifier.describe();
  return Json::parse(std::ranges::find(description, "file", &Description::value_type::first)->second);
}

}  // namespace

LiveModel::LiveModel(LoadOptions options, Metrics& metrics) : options_(std::move(options)), metrics_(&metrics) {
  options_.copy_file = true;
  const Version named = version_of(options_.model);
  model_ = working_model(options_);
  // The file that a run's name has led to, so that a later run does not go into service unasked.
  const std::string name = std::exchange(options_.model, file_of(*model_));
  const Version loaded = name == options_.model ? named : version_of(options_.model);
  watcher_ = std::jthread([this, loaded](const std::stop_token& stop) { watch(stop, loaded); });
}

Model LiveModel::current() const {
  const std::scoped_lock lock(mutex_);
  return model_;
}

LiveModel::Version LiveModel::version_of(const std::string& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return {};
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void LiveModel::watch(const std::stop_token& stop, Version loaded) {
  std::mutex unused;
  std::unique_lock lock(unused);
  std::condition_variable_any timer;
  for (Version before = loaded; !timer.wait_for(lock, stop, kBetweenLooks, [&] { return stop.stop_requested(); });) {
    const Version now = version_of(options_.model);
    const bool has_settled = now == std::exchange(before, now);
    if (!has_settled || now == loaded || now == Version()) continue;
    loaded = now;
    reload();
  }
}

void LiveModel::reload() {
  try {
    Model model = working_model(options_);
    {
      const std::scoped_lock lock(mutex_);
      model_.swap(model);
    }
    metrics_->count_reload(/*succeeded=*/true);
    options_.on_log(LogLevel::info, printable("Now serving the new " + options_.model));
  } catch (const std::exception& error) {
    metrics_->count_reload(/*succeeded=*/false);
    options_.on_log(LogLevel::warning, printable(fmt::format("the old model stays in service: {}", error.what())));
  }
}

}  // namespace vit::serve
