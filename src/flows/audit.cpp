#include "flows/audit.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include "base/error.h"
#include "dataset/dataset.h"
#include "dataset/list_reading.h"
#include "dataset/reading.h"
#include "flows/candidate.h"
#include "flows/plan.h"
#include "flows/run_config.h"
#include "flows/starting_point.h"
#include "flows/suspects.h"
#include "report/audit_page.h"
#include "report/page.h"
#include "store/known_files.h"
#include "task/choice.h"
#include "train/bursts.h"

namespace vit {
namespace {

constexpr int64_t kTinyClass = 10;
constexpr int64_t kDecodedSide = 112;  // Plenty for a perceptual hash.

class Auditor {
 public:
  Auditor(Config config, const TrainingContext& context) : config_(std::move(config)), context_(&context) {
    result_.root = config_.settings.data.path;
  }

  AuditFindings run() {
    const bool has_labels = find_images();
    PixelReading& reading = config_.settings.preprocess.reading;
    result_.reading = reading = plan_reading(reading, samples_, context_->log);
    // A model that cannot be had is better known before all the images are read.
    const auto backbone = has_labels ? open_backbone() : nullptr;
    read_images(backbone.get());
    list_duplicates();
    list_tiny_classes();
    if (backbone && (task_->outputs() > 1 || task_->kind() != TaskKind::multiclass))
      list_suspects(backbone->features_and_tokens(samples_, "Checking labels"));
    return std::move(result_);
  }

 private:
  /// Returns whether they have labels.
  bool find_images() {
    try {
      find_labelled_images();
      return true;
    } catch (const Unlabelled& reason) {
      context_->log.info("Checking the files alone, since there are no labels. {}", reason.what());
    }
    task_ = make_task(TaskKind::multiclass, {});
    samples_.clear();
    for (const Source& photo : find_photos(config_.settings.data, context_->log)) samples_.push_back({photo});
    return false;
  }

  void find_labelled_images() {
    DataSettings& settings = config_.settings.data;
    Dataset dataset(settings.path, settings, configured_classes(settings).spellings(), context_->log);
    Part train = dataset.training_part();
    task_ = task_for(train, settings);
    settings.task = result_.audit.task = task_->kind();
    tell_of(train, context_->log);
    samples_ = std::move(train.samples);
    std::vector<Part> others;
    dataset.expect(task_->classes().spellings());
    for (const Split split : {Split::val, Split::test}) {
      if (auto part = dataset.first_labelled({split})) others.push_back(std::move(*part));
    }
    if (!settings.eval_path.empty())
      others.push_back(Dataset(settings.eval_path, settings, task_->classes().spellings(), context_->log).everything());
    for (size_t i = 0; i < others.size(); ++i) {
      task_->assign_targets(others[i], settings.list_numbers);
      for (Sample& sample : others[i].samples) {
        sample.part = i + 1;
        samples_.push_back(std::move(sample));
      }
    }
  }

  /// As training would start with it, so that each finds the features that the other has kept.
  std::unique_ptr<Candidate> open_backbone() const {
    Config config = config_;
    config.settings.adapt.enabled = true;
    config.settings.train.time_limit = {};
    const std::optional<Checkpoint> pretrained = open_pretrained(config, *context_);
    if (!pretrained) {
      context_->log.warn("the config names no pretrained model, so the labels are not checked");
      return nullptr;
    }
    const int64_t trained_grid = trained_grid_of(*pretrained);
    Settings settings = plan_input(config.settings, samples_, task_->outputs(), trained_grid, {}).settings;
    settings.data.cache_mb = 0;  // The tokens are for a later training, so they need no memory.
    return survey_candidate(settings, pretrained, *task_, *context_);
  }

  void read_images(const Candidate* backbone) {
    StageProgress progress(*context_, "Reading images", std::ssize(samples_));
    const Preprocessor for_hashes({.image_size = kDecodedSide}, {.reading = result_.reading});
    KnownFiles files(context_->cache, backbone != nullptr ? backbone->images().preprocessor() : for_hashes);
    const auto unreadable = read_samples(samples_, [&](Sample& sample) { files.inspect(sample); }, progress);
    for (const auto& [sample, cause] : unreadable) result_.audit.unreadable.push_back({sample.source.path, cause});
    result_.audit.images = std::ssize(samples_);
    result_.audit.classes = std::ssize(task_->classes().names);
  }

  /// Keeps the sample for the page, and returns its path.
  std::string named(Sample sample) {
    if (!sample.target.empty()) sample.label = task_->label_of(sample);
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
                     .across_classes = differ(std::mem_fn(&Sample::target)),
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
    if (task_->kind() == TaskKind::regression) return;
    std::vector<Sample> train = samples_;
    std::erase_if(train, [](const Sample& sample) { return sample.part != 0; });
    for (const std::string& name : task_->classes().names) {
      if (const int64_t size = task_->count_with(name, train); size < kTinyClass)
        result_.audit.tiny_classes.push_back({name, size});
    }
  }

  void list_suspects(const Tensor& features) {
    mark_bursts_by_pixels(samples_, {});
    mark_bursts(features, samples_, {});  // Or the photos of a misfiled burst would vouch for each other.
    auto suspects = find_suspects(*task_, features, samples_);
    result_.audit.labels_checked = suspects.has_value();
    if (!suspects) {
      context_->log.warn("there are too few images to check their labels");
      return;
    }
    std::set<std::string> paths;
    for (const SuspectLabel& suspect : *suspects) paths.insert(suspect.path);
    for (const Sample& sample : samples_) {
      if (paths.contains(sample.source.path)) named(sample);
    }
    result_.audit.suspect_labels = std::move(*suspects);
  }

  Config config_;
  const TrainingContext* context_;
  std::unique_ptr<Task> task_;
  std::vector<Sample> samples_;
  AuditFindings result_;
};

}  // namespace

Audit run_audit(const AuditOptions& options, const Context& caller) {
  const Config config = run_config(options.config, "");
  if (!options.report.empty())
    check_page_name(options.report, {config.settings.data.path, config.settings.data.eval_path});
  const auto any_gpu = [&](const GpuRequest& request) { return find_gpu(request, 0, caller.log); };
  TrainingContext context{caller};
  context.machine = choose_machine(options.runtime, any_gpu, context.log);
  if (context.machine.precision == Precision::int8)  // Training's kernels have none.
    context.machine.precision =
        compute_type(Precision::int8) == kernels::Type::bf16 ? Precision::bf16 : Precision::fp32;
  if (options.runtime.use_cache && !config.settings.model.pretrained.empty())
    context.cache = CacheFolder::open(context.log);
  const ThreadLimit limit(context.machine.threads);
  at::set_num_threads(context.machine.threads);
  AuditFindings findings = Auditor(config, context).run();
  if (!options.report.empty())
    write_file(options.report, audit_page(findings, "Audit of " + findings.root.filename().string()));
  return std::move(findings.audit);
}

}  // namespace vit
