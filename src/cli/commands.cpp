#include "cli/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <thread>
#include <utility>

#include "cli/inputs.h"
#include "cli/terminal.h"
#include "serve/label_site.h"
#include "serve/serve.h"
#include "vit/cache.h"
#include "vit/submission.h"
#include "vit/text.h"
#include "vit/train.h"

namespace vit::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kUsualPort = 8000;
constexpr std::chrono::seconds kTimeToFailAlike{3};

std::atomic<int> received_signal = 0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

/// A signal asks the run to save and stop. Schedulers and `timeout` send theirs more than once, so a second one does no
/// more than the first.
void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { received_signal = signal; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
}

/// Otherwise the latest run would answer, and look like the model that was meant.
void refuse_a_model_as_input(const fs::path& input) {
  std::error_code error;
  const bool is_model = input.extension() == ".pt" || input.extension() == ".safetensors" ||
                        input.extension() == ".vit" || fs::exists(input / ".run", error) ||
                        fs::exists(input / "model.safetensors", error);
  if (is_model && input != ".")
    throw UsageError(fmt::format("{0} is a model, not images; give it as --model {0}", input.string()));
}

void refuse_flags_of_other_tasks(const Request& request, TaskKind task) {
  if (task == TaskKind::regression && (request.top_k > 0 || request.min_confidence > 0 || request.all_classes))
    throw UsageError("this model gives a number, so it has no use for --top-k, --min-confidence or --all-classes");
  if (task == TaskKind::multilabel && request.top_k > 0 && request.format != Format::json)
    throw UsageError("this model gives every tag that reaches its --threshold; --top-k only shortens `top` in --json");
}

std::vector<Picture> pictures_at(const std::vector<std::string>& paths) { return {paths.begin(), paths.end()}; }

/// Sets `status` too.
void warn_if_unreadable(const std::string& path, const std::string& error, int& status) {
  if (error.empty()) return;
  log_line(LogLevel::warning, printable(fmt::format("cannot read {}: {}", path, error)));
  status = kSomeUnreadable;
}

void inform(const Request& request, const std::string& message) {
  if (!request.quiet) log_line(LogLevel::info, printable(message));
}

int print_submission(const Classifier& classifier, const Request& request) {
  if (request.inputs.size() != 1 || fs::is_directory(request.inputs[0]))
    throw UsageError("--submission takes one input: the contest's sample submission, a CSV file");
  const Submission submission(request.inputs[0], classifier, request.load.config, request.probabilities);
  inform(request, "Filling in " + submission.meaning());
  int status = kDone;
  bool has_begun = false;
  const auto fill_in = [&](const Portion& portion) {
    const auto predictions = classifier.predict_batch(pictures_at(portion.paths), std::numeric_limits<int>::max());
    if (!has_begun && std::ranges::none_of(predictions, &std::string::empty, &Prediction::error)) {
      throw Error(
          fmt::format("{}: its pictures cannot be read ({}: {}). They are looked for below its folder, or below --set "
                      "data.root=FOLDER",
                      request.inputs[0], portion.names[0], predictions[0].error));
    }
    if (!std::exchange(has_begun, true)) print(submission.header());
    for (size_t i = 0; i < predictions.size(); ++i) {
      print(submission.row(portion.names[i], predictions[i]));
      warn_if_unreadable(portion.names[i], predictions[i].error, status);
    }
  };
  for_each_portion(classifier, request.inputs, fill_in, {});
  return status;
}

class SortTally {
 public:
  void add(const Placement& placement) {
    if (placement.error.empty()) ++sizes_[fs::path(placement.to).parent_path().filename()];
    outdated_ += placement.is_outdated ? 1 : 0;
  }

  void tell(const Request& request) const {
    flush_output();
    for (const auto& [folder, photos] : sizes_)
      inform(request, fmt::format("{:7} in {}", photos, (fs::path(request.out) / folder).string()));
    if (outdated_ == 0) return;
    log_line(LogLevel::warning, fmt::format("{} photos stay where an earlier sort put them, though they would now go "
                                            "elsewhere; to sort them anew, give another --out",
                                            outdated_));
  }

 private:
  std::map<std::string, int64_t> sizes_;
  int64_t outdated_ = 0;
};

void print_address(const std::string& address) {
  print(address + "\n");
  flush_output();
}

std::vector<std::string> commands_after_labelling(const Request& request, bool has_tags) {
  if (!fs::exists(request.labels)) return {"# There is no list until your first answer"};
  return {fmt::format("vit train {}{}", shell_word(request.labels), has_tags ? " --task multilabel" : ""),
          fmt::format("vit sort {} --out sorted", shell_word(request.data))};
}

void print_next_to_label(const LabelOptions& options, const Request& request) {
  Labelling labelling(options);
  const int64_t photos = labelling.status().photos;
  const auto report = [&](int64_t done) {
    if (options.on_progress) options.on_progress({"Looking at the photos", done, photos});
  };
  while (labelling.look_further()) report(labelling.looked_at());
  report(photos);
  std::vector<std::string> paths;
  for (const Card& card : labelling.cards(labelling.next(request.next))) paths.push_back(card.path);
  print(render(ToLabel{paths}, request.format));
}

}  // namespace

int give_up(std::string_view message, int status) {
  const int rank = process_rank();
  // The first process usually meets the same error, and then ends the others.
  if (rank > 0) std::this_thread::sleep_for(kTimeToFailAlike);
  clear_progress_bar();
  std::cerr << fmt::format("vit: {}{}\n", rank > 0 ? fmt::format("rank {}: ", rank) : "", printable(message));
  abort_processes(status);
  return status;
}

int run_train(const Request& request) {
  catch_stop_signals();
  try {
    const TrainResult result = train({.config = request.load.config,
                                      .runtime = request.load.runtime,
                                      .out = request.out,
                                      .resume = request.resume,
                                      .alone = request.alone,
                                      .command = request.command_line,
                                      .on_progress = request.load.on_progress,
                                      .should_stop = [] { return received_signal != 0; },
                                      .on_log = log_line});
    if (process_rank() == 0) print(render(result, request.format));
    return kDone;
  } catch (const Stopped& stop) {
    // Another process may have had the signal.
    return give_up(stop.what(), kSignalBase + (received_signal != 0 ? received_signal.load() : SIGTERM));
  }
}

int run_eval(const Request& request) {
  if (request.load.model.empty() && !request.data.empty()) refuse_a_model_as_input(request.data);
  const Classifier classifier(request.load);
  print(
      render(classifier.evaluate({request.data, request.split, request.report, request.command_line}), request.format));
  return kDone;
}

int run_predict(const Request& request) {
  if (request.load.model.empty()) std::ranges::for_each(request.inputs, refuse_a_model_as_input);
  const Classifier classifier(request.load);
  if (request.submission) return print_submission(classifier, request);
  refuse_flags_of_other_tasks(request, classifier.task());
  const AnswerForm form{request.format, classifier.task(), classifier.tells_unfamiliar(), request.min_confidence,
                        request.all_classes ? classifier.classes() : std::vector<std::string>()};
  const bool explaining = !request.explain.empty();
  int status = kDone;
  if (explaining) {
    classifier.require_outside_data(request.explain);
    make_heat_map_folder(request.explain, request.inputs);
  }
  print(render_answer_header(form));
  const auto answer = [&](const std::string& name, const Prediction& prediction, const HeatMap& heat_map) {
    print(render(Answer{name, prediction, heat_map}, form));
    warn_if_unreadable(name, prediction.error, status);
  };
  const auto predict = [&](const Portion& portion) {
    const auto& [paths, names] = portion;
    const auto predictions =
        classifier.predict_batch(pictures_at(paths), request.top_k > 0 ? request.top_k : usual_top_k(form));
    const auto heat_maps = explaining ? classifier.write_heat_maps(paths, predictions, request.explain)
                                      : std::vector<HeatMap>(paths.size());
    for (size_t i = 0; i < paths.size(); ++i) answer(names[i], predictions[i], heat_maps[i]);
    flush_output();
  };
  for_each_portion(classifier, request.inputs, predict, [&](const std::string& input, const std::string& cause) {
    answer(input, {.error = cause}, {});
    flush_output();
  });
  return status;
}

int run_audit(const Request& request) {
  const LoadOptions& load = request.load;
  print(render(audit({load.config, load.runtime, request.report, load.on_progress, log_line}), request.report,
               request.format));
  return kDone;
}

int run_export(const Request& request) {
  Classifier(request.load).export_to(request.out, request.export_format);
  print(render(Exported{request.out}, request.format));
  return kDone;
}

int run_embed(const Request& request) {
  const Classifier classifier(request.load);
  classifier.require_outside_data(request.out, request.inputs);
  EmbeddingFile file(request.out, classifier.feature_count());
  int status = kDone;
  const auto add = [&](const std::string& name, const Embedding& embedding) {
    file.add(name, embedding);
    warn_if_unreadable(name, embedding.error, status);
  };
  const auto embed = [&](const Portion& portion) {
    const auto embeddings = classifier.embed_batch(pictures_at(portion.paths));
    for (size_t i = 0; i < embeddings.size(); ++i) add(portion.names[i], embeddings[i]);
  };
  for_each_portion(classifier, request.inputs, embed,
                   [&](const std::string& input, const std::string& cause) { add(input, {.error = cause}); });
  print(render(file.commit(), request.format));
  return status;
}

int run_serve(const Request& request) {
  const char* key = std::getenv("VIT_API_KEY");
  serve::serve({.load = request.load,
                .access = {request.host, key != nullptr ? key : "", request.no_auth},
                .port = request.port.value_or(kUsualPort),
                .min_confidence = request.min_confidence,
                .on_ready = [&](const std::string& address) {
                  print_address(address);
                  inform(request, "Open that address in a browser to try the model; Ctrl-C ends this");
                }});
  return kDone;
}

int run_label(const Request& request) {
  const LoadOptions& load = request.load;
  const LabelOptions options{load.config,  request.labels,   load.classes, request.unlabelled,
                             load.runtime, load.on_progress, log_line,     request.guess};
  if (request.next > 0) {
    print_next_to_label(options, request);
    return kDone;
  }
  const auto commands = [&](bool has_tags) { return commands_after_labelling(request, has_tags); };
  const auto on_ready = [](const std::string& address) {
    print_address(address);
    log_line(LogLevel::info, "Open that address in a browser. Answers are saved as you give them; Ctrl-C ends this");
  };
  const LabellingStatus status = serve::serve_labelling({options, request.port.value_or(0), commands, on_ready});
  if (!fs::exists(request.labels)) return kDone;
  log_line(LogLevel::info, fmt::format("\n{} of {} photos are labelled. Next:", status.labelled, status.photos));
  for (const std::string& command : commands(status.has_tags)) log_line(LogLevel::info, printable("  " + command));
  return kDone;
}

int run_sort(const Request& request) {
  int status = kDone;
  SortTally tally;
  const auto tell = [&](const std::vector<Placement>& placements) {
    for (const Placement& placement : placements) {
      print(render(placement, request.format));
      tally.add(placement);
      if (placement.error.empty()) continue;
      log_line(LogLevel::warning, printable(fmt::format("{} stays where it is: {}", placement.from, placement.error)));
      status = kSomeUnreadable;
    }
  };
  if (request.undo) {
    tell(undo_moves(request.out, request.dry_run));
    return status;
  }
  if (request.inputs.empty()) throw UsageError("give the photos to sort (see --help)");
  if (request.load.model.empty()) std::ranges::for_each(request.inputs, refuse_a_model_as_input);
  LoadOptions load = request.load;
  load.int8_first = !load.classes.empty();
  const Classifier classifier(load);
  SortedFolder folder({request.out, request.inputs, request.transfer, request.min_confidence, request.dry_run},
                      classifier);
  const auto sort = [&](const Portion& portion) {
    const auto predictions = classifier.predict_batch(pictures_at(portion.paths));
    for (size_t i = 0; i < predictions.size(); ++i) tell(folder.add(portion.paths[i], predictions[i]));
    flush_output();
  };
  for_each_portion(classifier, request.inputs, sort, [&](const std::string& input, const std::string& cause) {
    tell({{.from = input, .error = cause}});
  });
  tally.tell(request);
  return status;
}

int run_cache(const Request& request) {
  if (request.clear) clear_cache();
  print(render(describe_cache(), request.format));
  return kDone;
}

int run_runs(const Request& request) {
  print(render(list_runs(request.data.empty() ? "runs" : request.data, log_line), request.format));
  return kDone;
}

int run_info(const Request& request) {
  const bool has_model = !request.load.model.empty() || has_latest_run();
  print(render(has_model ? Classifier(request.load).describe_with_machine() : describe_machine(request.load.runtime),
               request.format));
  return kDone;
}

}  // namespace vit::cli
