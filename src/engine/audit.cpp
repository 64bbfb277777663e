#include "engine/audit.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "data/geometry.h"
#include "data/reading.h"
#include "engine/events.h"
#include "engine/head_fit.h"
#include "engine/predictor.h"
#include "engine/run_config.h"
#include "engine/scores.h"

namespace vit {
namespace {

constexpr int64_t kTinyClass = 10;
/// A label is listed if another class is at least this likely, as a share of its own probability.
constexpr float kLeastDoubt = 0.25F;
constexpr int64_t kDecodedSide = 112;  // Plenty for a likeness.
constexpr int64_t kImagesPerThread = 32;

class Auditor {
 public:
  explicit Auditor(const AuditOptions& options)
      : options_(options), config_(run_config(options.config, "")), events_{options.on_progress} {
    start_runtime(options.runtime);
    result_.root = config_.settings.data.path;
  }

  AuditFindings run() {
    find_images();
    // A model that cannot be had is better known before all the images are read.
    const auto backbone = open_backbone();
    read_images();
    list_duplicates();
    list_tiny_classes();
    if (backbone && classes_.names.size() > 1) list_suspects(features(*backbone));
    return std::move(result_);
  }

 private:
  void find_images() {
    const DataSettings& settings = config_.settings.data;
    Dataset dataset(settings.path, settings, configured_classes(settings).spellings());
    Part train = dataset.has(Split::train) ? dataset.part(Split::train) : dataset.everything();
    classes_ = learn_classes(train, settings);
    samples_ = std::move(train.samples);
    std::vector<Part> others;
    dataset.expect(classes_.spellings());
    for (const Split split : {Split::val, Split::test}) {
      if (!dataset.has(Split::train)) break;
      if (auto part = dataset.labelled_part(split)) others.push_back(std::move(*part));
    }
    if (!settings.eval_path.empty())
      others.push_back(Dataset(settings.eval_path, settings, classes_.spellings()).everything());
    for (size_t i = 0; i < others.size(); ++i) {
      assign_classes(others[i], classes_, settings.list_numbers);
      for (Sample& sample : others[i].samples) {
        sample.part = i + 1;
        samples_.push_back(std::move(sample));
      }
    }
  }

  std::unique_ptr<Predictor> open_backbone() const {
    if (config_.settings.model.pretrained.empty()) {
      log::warn("the config names no pretrained model, so the labels are not checked");
      return nullptr;
    }
    const auto choose_size = [&](Settings& settings, int64_t trained_grid) {
      choose_geometry(samples_, std::min(trained_grid, kUsualGrid), settings);
    };
    return std::make_unique<Predictor>(config_, options_.runtime, options_.on_progress, choose_size);
  }

  void read_images() {
    StageProgress progress(events_, "Reading images", std::ssize(samples_));
    const auto unreadable =
        read_samples(samples_, kDecodedSide, [&](const Sample&, const Image*) { progress.advance(1); });
    for (const auto& [sample, cause] : unreadable) result_.audit.unreadable.push_back({sample.source.path, cause});
    result_.audit.images = std::ssize(samples_);
    result_.audit.classes = std::ssize(classes_.names);
  }

  /// Keeps the sample for the page, and returns its path.
  std::string named(Sample sample) {
    sample.label = classes_.names[sample.class_index];
    return result_.samples.emplace(sample.source.path, sample).first->first;
  }

  void list_duplicates() {
    std::vector<Duplicates>& sets = result_.audit.duplicates;
    for (const std::vector<int64_t>& copies : sets_of_copies(samples_)) {
      const auto differ = [&](const auto& property) {
        return std::ranges::any_of(copies,
                                   [&](int64_t i) { return property(samples_[i]) != property(samples_[copies[0]]); });
      };
      Duplicates set{.exact = !differ(std::mem_fn(&Sample::hash)),
                     .across_classes = differ(std::mem_fn(&Sample::class_index)),
                     .across_splits = differ(std::mem_fn(&Sample::part))};
      for (const int64_t i : copies) set.paths.push_back(named(samples_[i]));
      std::ranges::sort(set.paths);
      sets.push_back(std::move(set));
    }
    std::ranges::sort(sets, {}, [](const Duplicates& set) {
      return std::tuple(!set.across_classes, !set.across_splits, set.paths[0]);
    });
  }

  void list_tiny_classes() {
    std::vector<int64_t> sizes(classes_.names.size());
    for (const Sample& sample : samples_) sizes[sample.class_index] += sample.part == 0 ? 1 : 0;
    for (size_t c = 0; c < sizes.size(); ++c) {
      if (sizes[c] < kTinyClass) result_.audit.tiny_classes.push_back({classes_.names[c], sizes[c]});
    }
  }

  Tensor features(const Predictor& backbone) {
    const auto count = std::ssize(samples_);
    Tensor all = at::empty({count, backbone.settings.model.feature_dim()});
    StageProgress progress(events_, "Checking labels", count);
    for (int64_t first = 0; first < count; first += kImagesPerThread * thread_count()) {
      const auto some = std::span(samples_).subspan(first, std::min(kImagesPerThread * thread_count(), count - first));
      all.narrow(0, first, std::ssize(some)).copy_(backbone.features(backbone.reading(some)).values);
      progress.advance(std::ssize(some));
    }
    return all;
  }

  void list_suspects(const Tensor& features) {
    const Tensor odds = probabilities_despite_wrong_labels(features, samples_, result_.audit.classes);
    result_.audit.labels_checked = odds.defined();
    if (!odds.defined()) {
      log::warn("there are too few images to check their labels");
      return;
    }
    std::vector<std::pair<double, SuspectLabel>> ranked;
    for (int64_t i = 0; i < std::ssize(samples_); ++i) {
      const auto row = row_of(odds, i);
      const int64_t given = samples_[i].class_index;
      int64_t best = given == 0 ? 1 : 0;
      for (int64_t c = 0; c < std::ssize(row); ++c) best = c != given && row[c] > row[best] ? c : best;
      // A uniform row says only that no head knew the class.
      if (row[best] <= kLeastDoubt * row[given] || row[best] == row[given]) continue;
      ranked.push_back(
          {row[given] - row[best], {named(samples_[i]), classes_.names[given], classes_.names[best], row[best]}});
    }
    std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
    for (auto& [margin, suspect] : ranked) result_.audit.suspect_labels.push_back(std::move(suspect));
  }

  const AuditOptions& options_;
  Config config_;
  Events events_;
  Classes classes_;
  std::vector<Sample> samples_;
  AuditFindings result_;
};

}  // namespace

AuditFindings run_audit(const AuditOptions& options) { return Auditor(options).run(); }

std::string describe(const Duplicates& duplicates) {
  return fmt::format("{} duplicates{}{}", duplicates.exact ? "exact" : "near",
                     duplicates.across_classes ? ", in different classes" : "",
                     duplicates.across_splits ? ", across the split" : "");
}

}  // namespace vit
