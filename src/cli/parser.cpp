#include "cli/parser.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/resource.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <ranges>
#include <span>

#include "cli/commands.h"
#include "cli/help.h"
#include "cli/terminal.h"
#include "vit/text.h"

namespace vit::cli {
namespace {

namespace fs = std::filesystem;

constexpr auto kIntroduction = R"(Example:
  vit train photos/      learns from a folder for each class
  vit predict new.jpg    says which class a new photo shows

vit makes an image classifier from your photos, and runs it.)";

constexpr auto kRunnerIntroduction = R"(Example:
  vit-run predict new.jpg --model model.vit

vit-run runs the image classifiers that vit trains.)";

template <class Number>
CLI::Validator from_to(Number low, Number high) {
  const auto check = [=](const std::string& text) {
    Number value{};
    const bool fits = CLI::detail::lexical_cast(text, value) && value >= low && value <= high;
    return fits ? ""
                : fmt::format("expected a {}number from {} to {}, but got `{}`", std::integral<Number> ? "whole " : "",
                              low, high, text);
  };
  return {check, ""};
}

CLI::Option* one_of(CLI::Option* option, const std::vector<std::string>& words) {
  const auto check = [=](const std::string& text) {
    return std::ranges::contains(words, text)
               ? ""
               : fmt::format("expected one of {}, but got `{}`", fmt::join(words, ", "), text);
  };
  return option->check(check)->type_name(fmt::to_string(fmt::join(words, "|")));
}

ExportFormat format_of_extension(const fs::path& file) {
  if (file.extension() == ".vit") return ExportFormat::compact;
  if (file.extension() == ".onnx") return ExportFormat::onnx;
  throw UsageError("give --format (compact, onnx, safetensors or hf), or an --out that ends in .vit or .onnx");
}

/// Only a run reads these sections, and a config file may have them for that.
void refuse_training_settings(const std::vector<std::string>& assignments, const std::string& command) {
  for (const std::string& assignment : assignments) {
    const std::string key = assignment.substr(0, assignment.find('='));
    const bool is_for_training =
        key.starts_with("train.") || key.starts_with("augment.") || (key.starts_with("adapt.") && command != "audit");
    if (is_for_training && command != "train")
      throw UsageError(fmt::format("--set {} is for `vit train`; `{}` would ignore it", key, command));
  }
}

bool is_same_folder(const fs::path& one, const fs::path& other) {
  return (fs::absolute(one) / "").lexically_normal() == (fs::absolute(other) / "").lexically_normal();
}

std::string command_line(std::span<char*> arguments) {
  std::string line = "vit";
  for (const char* word : arguments.subspan(1)) line += " " + shell_word(word);
  return line;
}

/// From `CLASS=P`. A class's name may have a `=` too.
std::pair<std::string, double> class_and_share(const std::string& flag, const std::string& text) {
  const size_t equals = text.rfind('=');
  const std::string_view number = equals != std::string::npos ? std::string_view(text).substr(equals + 1) : "";
  double share = -1;
  const auto parsed = std::from_chars(number.begin(), number.end(), share);
  if (parsed.ptr != number.end() || !(share >= 0) || share > 1)
    throw UsageError(fmt::format("{} {}: expected a class and a number from 0 to 1, as in defect=0.9", flag, text));
  return {text.substr(0, equals), share};
}

/// A closed standard stream would give its number to the next file that is opened, which the log would then land in.
void prepare_descriptors() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);  // Writing to it still fails.
  }
  rlimit files{};  // A list may name thousands of archives.
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

class Parser {
 public:
  explicit Parser(Program program) : program_(program == Program::whole ? "vit" : "vit-run") {
    const bool is_whole = program == Program::whole;
    app_.name(program_);
    app_.description(is_whole ? kIntroduction : kRunnerIntroduction);
    app_.formatter(make_help_formatter());
    app_.set_help_flag("-h,--help", "Show this help");
    app_.set_version_flag("--version", program_ + " " VIT_VERSION, "Show the version");
    app_.require_subcommand(0, 1);
    app_.footer(fmt::format("`{} COMMAND --help` describes each command.", program_));
    if (is_whole) {
      add_label();
      add_train();
      add_runs();
      add_eval();
    }
    add_predict();
    if (is_whole) add_sort();
    add_serve();
    if (is_whole) {
      add_export();
      add_audit();
    }
    add_embed();
    add_model_command("info", run_info, "Describe a model, and how this machine would run it", "info --model final.pt");
    if (is_whole) add_cache();
    add_completion();
  }

  int run(std::span<char*> arguments) {
    try {
      std::vector<std::string> words(arguments.begin() + 1, arguments.end());
      if (!words.empty() && words[0] == "help") {
        words.erase(words.begin());
        words.emplace_back("--help");
      }
      std::ranges::reverse(words);  // As the parser takes them.
      app_.parse(words);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      if (app_.get_subcommands().empty() && arguments.size() > 1 && arguments[1][0] != '-') {
        std::vector<std::string> names;
        for (const CLI::App* command : app_.get_subcommands({})) names.push_back(command->get_name());
        throw UsageError(fmt::format("unknown command `{}`; the nearest is `{}`{}", arguments[1],
                                     nearest(arguments[1], names),
                                     program_ == "vit" ? "" : ". vit-run only runs models, and vit does the rest"));
      }
      if (const auto chosen = app_.get_subcommands(); !chosen.empty() && !chosen[0]->remaining().empty())
        throw UsageError(explain_unexpected(app_, *chosen[0], chosen[0]->remaining()[0]));
      throw UsageError(fmt::format("{} (see --help)", error.what()));
    }
    if (!shell_.empty()) {
      print(completion_script(app_, shell_));
      flush_output();
      return kDone;
    }
    if (chosen_ == nullptr) {
      std::cerr << app_.help();
      return kWrongUsage;
    }
    refuse_training_settings(request_.load.config.overrides, app_.get_subcommands()[0]->get_name());
    std::ranges::copy(flag_overrides_, std::back_inserter(request_.load.config.overrides));
    request_.command_line = command_line(arguments);
    set_quiet(request_.quiet);
    set_verbose(verbose_);
    request_.load.on_log = log_line;
    if (!request_.quiet) request_.load.on_progress = make_progress_bar();
    const int status = chosen_(request_);
    flush_output();
    return status;
  }

 private:
  using Command = int (*)(const Request&);

  CLI::App& add_bare_command(const char* name, Command handler, const char* summary, const std::string& example) {
    CLI::App& command = *app_.add_subcommand(name, summary)->group("COMMANDS");
    command.callback([this, handler] { chosen_ = handler; })->footer(fmt::format("Example: {} {}", program_, example));
    return command;
  }

  CLI::App& add_command(const char* name, Command handler, const char* summary, const std::string& example) {
    CLI::App& command = add_bare_command(name, handler, summary, example);
    command.add_option("--config", request_.load.config.file, "A YAML file of settings, or a bundled recipe's name")
        ->type_name("FILE");
    command.add_option("--set", request_.load.config.overrides, "Change one setting; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    RuntimeOptions& runtime = request_.load.runtime;
    command.option_defaults()->group("MACHINE AND OUTPUT");
    command.add_option("--device", runtime.device, "Where to run; cuda:N names one of several GPUs")
        ->type_name("auto|cpu|cuda");
    command
        .add_option("--precision", runtime.precision,
                    "Of the arithmetic; int8 is not for training, and fp16 only for a GPU")
        ->type_name("auto|fp32|bf16|fp16|int8");
    command.add_option("--threads", runtime.threads, "By default, every CPU that the process may use")
        ->check(from_to(1, 1024))
        ->type_name("N");
    if (handler != run_serve) add_json(command);
    add_quiet(command);
    command.add_flag("--verbose", verbose_, "Also log what is measured and chosen on the way")->excludes("--quiet");
    command.option_defaults()->group("OPTIONS");
    return command;
  }

  CLI::App& add_model_command(const char* name, Command handler, const char* summary, const std::string& example) {
    CLI::App& command = add_command(name, handler, summary, example);
    command
        .add_option("--model,--ckpt", request_.load.model,
                    "A model's file or folder, a run, or a hub name [runs/latest]")
        ->type_name("MODEL");
    return command;
  }

  CLI::Option* add_inputs(CLI::App& command) {
    return command.add_option("INPUT", request_.inputs, "Images, folders, lists, or - for paths on standard input")
        ->required();
  }

  static void add_shares(CLI::App& command, const char* flag, const char* help,
                         const std::function<void(const std::map<std::string, double>&)>& use) {
    const auto parse = [=](const std::vector<std::string>& texts) {
      std::map<std::string, double> shares;
      for (const std::string& text : texts) {
        const auto [name, share] = class_and_share(flag, text);
        shares[name] = share;
      }
      use(shares);
    };
    command.add_option_function<std::vector<std::string>>(flag, parse, help)
        ->type_name("CLASS=P")
        ->allow_extra_args(false);
  }

  void add_thresholds(CLI::App& command) {
    add_shares(command, "--threshold", "Answer a class or a tag from this probability; may be repeated",
               [this](const auto& thresholds) { request_.load.thresholds = thresholds; });
  }

  void add_report(CLI::App& command) {
    command.add_option("--report", request_.report, "Also write a page with pictures")->type_name("FILE.html");
  }

  void add_no_cache(CLI::App& command) {
    command.add_flag_callback(
        "--no-cache", [this] { request_.load.runtime.use_cache = false; }, "Neither read nor write kept features");
  }

  void add_cache() {
    CLI::App& cache = add_bare_command("cache", run_cache, "Show what is kept on disk between commands, or remove it",
                                       "cache --clear");
    cache.add_flag("--clear", request_.clear, "Remove it all");
    add_json(cache);
    add_quiet(cache);
  }

  void add_runs() {
    CLI::App& runs = add_bare_command("runs", run_runs, "List the runs so far, side by side", "runs");
    runs.add_option("FOLDER", request_.data, "Where they are [runs]");
    add_json(runs);
    add_quiet(runs);
  }

  void add_completion() {
    CLI::App& completion = add_bare_command("completion", nullptr,
                                            "Print a script with which a shell completes commands", "completion bash");
    one_of(completion.add_option("SHELL", shell_, "bash or zsh"), {"bash", "zsh"});
    completion.callback([this] {
      if (shell_.empty()) throw UsageError("say which shell: bash or zsh");
    });
  }

  void add_quiet(CLI::App& command) { command.add_flag("--quiet", request_.quiet, "Log only warnings"); }

  void add_json(CLI::App& command) {
    command.add_flag_callback("--json", [this] { request_.format = Format::json; }, "Print the result as JSON");
  }

  CLI::Option* add_classes(CLI::App& command, const char* help = "Use no trained model: guess among these names") {
    const auto add = [this](const std::vector<std::string>& lists) {
      for (const auto name :
           lists | std::views::join_with(',') | std::ranges::to<std::string>() | std::views::split(','))
        request_.load.classes.emplace_back(std::from_range, name);
      if (request_.load.classes.empty()) throw UsageError("--classes needs names, as in cat,dog");
    };
    return command.add_option_function<std::vector<std::string>>("--classes", add, help)
        ->allow_extra_args(false)
        ->type_name("A,B,...");
  }

  CLI::Option* add_setting(CLI::App& command, const char* flag, const char* type, const std::string& key,
                           const char* help) {
    const auto assign = [this, key](const std::string& value) { flag_overrides_.push_back(key + "=" + value); };
    return command.add_option_function<std::string>(flag, assign, fmt::format("{} ({})", help, key))->type_name(type);
  }

  void add_data(CLI::App& command) {
    add_setting(command, "DATA", "", "data.path", "Class folders, train/ and val/, a list or an archive");
    add_setting(command, "--eval-data", "DATA", "data.eval_path", "Evaluation images that are kept elsewhere");
    add_setting(command, "--task", "multiclass|multilabel|regression", "data.task",
                "One class, any number of tags, or a number");
  }

  void add_min_confidence(CLI::App& command) {
    command.add_option("--min-confidence", request_.min_confidence, "Give no label below this probability")
        ->check(from_to(0.0, 1.0))
        ->type_name("P");
  }

  void add_eval() {
    CLI::App& eval =
        add_model_command("eval", run_eval, "Score a model on labelled images", "eval photos/ --model final.pt");
    eval.add_option("DATA", request_.data, "Labelled images; by default the run's own evaluation split");
    one_of(eval.add_option("--split", request_.split, "Which part of the data"), {"train", "val", "test"});
    add_classes(eval);
    add_thresholds(eval);
    add_report(eval);
  }

  void add_predict() {
    CLI::App& predict = add_model_command("predict", run_predict, "Give each image its class, its tags or its number",
                                          "predict new-photos/ --csv > answers.csv");
    add_inputs(predict);
    predict.add_option("--top-k", request_.top_k, "Classes to show for each image [1; with --json, 5]")
        ->check(from_to(1, 1'000'000))
        ->type_name("N");
    add_classes(predict);
    add_min_confidence(predict);
    add_thresholds(predict);
    predict.add_flag_callback(
               "--csv", [this] { request_.format = Format::csv; }, "Print a table, for a spreadsheet")
        ->excludes("--json", "--top-k");
    predict.add_flag("--all-classes", request_.all_classes, "Add a column of probabilities for each class")
        ->needs("--csv");
    predict.add_option("--explain", request_.explain, "Write a heat map of each image's evidence there")
        ->type_name("DIR");
    predict.add_flag("--submission", request_.submission, "INPUT is a contest's sample submission: print it filled in")
        ->excludes("--json", "--csv", "--top-k", "--min-confidence", "--explain");
    predict
        .add_flag("--probabilities", request_.probabilities, "With two classes, fill in the second one's probability")
        ->needs("--submission");
  }

  void add_serve() {
    CLI::App& serve = add_model_command("serve", run_serve, "Answer for pictures over HTTP", "serve --model model.vit");
    serve
        .add_option("--host", request_.host,
                    "The address to listen on; any but this machine's own needs VIT_API_KEY [127.0.0.1]")
        ->type_name("ADDRESS");
    add_port(serve, "0 takes a free one [8000]");
    serve.add_flag("--no-auth", request_.no_auth, "Answer anyone who can reach --host, with no key");
    add_min_confidence(serve);
    add_thresholds(serve);
  }

  void add_port(CLI::App& command, const char* help) {
    command.add_option("--port", request_.port, help)->check(from_to(0, 65535))->type_name("N");
  }

  void add_label() {
    CLI::App& label =
        add_command("label", run_label, "Label photos, or review their labels, in a browser", "label photos/");
    add_setting(label, "PHOTOS", "", "data.path", "A folder, an archive or a list")
        ->required()
        ->each([this](const std::string& path) { request_.data = path; });
    label.add_option("--labels", request_.labels, "The list that keeps the answers [labels.csv]")
        ->type_name("FILE.csv");
    add_classes(label, "Names to offer from the start");
    label.add_flag("--guess", request_.guess, "Start from guesses that go by those names")->needs("--classes");
    label.add_flag("--unlabelled", request_.unlabelled, "The photos' folders are not their classes");
    add_port(label, "By default a free one");
    label.add_option("--next", request_.next, "Serve no page, and print the paths most worth labelling next")
        ->check(from_to(1, 10'000))
        ->type_name("N")
        ->excludes("--port");
    label.get_option("--json")->needs("--next");
    add_setting(label, "--pretrained", "MODEL", "model.pretrained", "The backbone that compares the photos");
    add_no_cache(label);
  }

  void add_sort() {
    CLI::App& sort = add_model_command("sort", run_sort, "Put photos into a folder for each class",
                                       "sort new-photos/ --out sorted/");
    add_inputs(sort)->required(false);
    sort.add_option("--out", request_.out, "Where the class folders go")->type_name("DIR")->required();
    add_classes(sort);
    add_min_confidence(sort);
    add_thresholds(sort);
    sort.add_flag_callback("--link", [this] { request_.transfer = Transfer::link; }, "Make links, not copies");
    sort.add_flag_callback(
            "--move", [this] { request_.transfer = Transfer::move; }, "Move the photos themselves")
        ->excludes("--link");
    sort.add_flag("--dry-run", request_.dry_run, "Only say what would be done");
    sort.add_flag("--undo", request_.undo, "Put what was moved into --out back where it came from")
        ->excludes("INPUT", "--link", "--model", "--classes", "--min-confidence", "--threshold");
  }

  void add_audit() {
    CLI::App& audit = add_command("audit", run_audit, "Find duplicates, wrong labels and unreadable files",
                                  "audit photos/ --report audit.html");
    add_data(audit);
    add_setting(audit, "--pretrained", "MODEL", "model.pretrained", "The backbone that checks the labels");
    add_report(audit);
    add_no_cache(audit);
  }

  void add_embed() {
    CLI::App& embed = add_model_command("embed", run_embed, "Write each image's features to a NumPy file",
                                        "embed photos/ --model facebook/dinov2-small --out features.npy");
    add_inputs(embed);
    add_no_cache(embed);
    embed.add_option("--out", request_.out, "The paths go to FILE.paths.txt")->type_name("FILE.npy")->required();
  }

  void add_export() {
    CLI::App& exporter =
        add_model_command("export", run_export, "Write a small model, or one for ONNX Runtime, timm or transformers",
                          "export --format compact --precision int8 --out model.vit");
    const std::map<std::string, ExportFormat> formats{{"compact", ExportFormat::compact},
                                                      {"onnx", ExportFormat::onnx},
                                                      {"safetensors", ExportFormat::safetensors},
                                                      {"hf", ExportFormat::hf}};
    const auto choose = [this, formats](const std::string& name) { request_.export_format = formats.at(name); };
    one_of(exporter.add_option_function<std::string>("--format", choose,
                                                     "For vit itself, ONNX Runtime, timm or transformers"),
           {std::from_range, formats | std::views::keys});
    exporter.callback([this, &exporter] {
      chosen_ = run_export;
      if (exporter.count("--format") == 0) request_.export_format = format_of_extension(request_.out);
    });
    add_classes(exporter);
    exporter.add_option("--out", request_.out, "FILE.vit, FILE.onnx, FILE.safetensors, or a folder")
        ->type_name("PATH")
        ->required();
    add_thresholds(exporter);
  }

  void add_train() {
    CLI::App& train = add_command("train", run_train, "Train a classifier", "train photos/");
    add_data(train);
    add_classes(train, "The photos have no labels: guess them from these names (data.guess)");
    add_setting(train, "--pretrained", "MODEL", "model.pretrained", "Weights to start from");
    add_setting(train, "--epochs", "N", "train.epochs", "Passes over the data");
    add_setting(train, "--batch-size", "N", "train.batch_size", "Images per step");
    add_setting(train, "--lr", "X", "train.lr", "Peak learning rate");
    add_setting(train, "--seed", "N", "train.seed", "Seed of all but the split");
    add_setting(train, "--max-steps", "N", "train.max_steps", "End early, as finished");
    add_setting(train, "--time-limit", "10m", "train.time_limit", "Fit the schedule to this time");
    // A bare number would be seconds, which nobody means here.
    const auto with_unit = [](const std::string& time) {
      return time.ends_with('s') ? "" : "give a time with its unit, such as 4ms";
    };
    add_setting(train, "--max-latency", "4ms", "adapt.max_latency", "Time that one prediction may take here")
        ->check(with_unit);
    add_shares(train, "--recall", "Set a class's threshold to catch this share of it; may be repeated (train.recall)",
               [this](const auto& recalls) {
                 std::string entries;
                 for (const auto& [name, share] : recalls) entries += fmt::format("{:?}: {}, ", name, share);
                 flag_overrides_.push_back(fmt::format("train.recall={{{}}}", entries));
               });
    add_no_cache(train);
    train.add_option("--out", request_.out, "The run folder [a new one under runs/]")->type_name("DIR");
    train.add_flag("--alone", request_.alone, "Under mpirun or srun, do not join the other processes");
    train.add_option("--resume", resume_folder_, "Continue DIR, --out, or the newest unfinished run")
        ->expected(0, 1)
        ->type_name("[DIR]");
    train.callback([this, &train] {
      chosen_ = run_train;
      if (const auto& names = request_.load.classes; !names.empty())
        flag_overrides_.push_back(fmt::format("data.guess={}", names));
      request_.resume = train.count("--resume") > 0;
      if (resume_folder_.empty()) return;
      if (!request_.out.empty() && !is_same_folder(request_.out, resume_folder_)) {
        throw UsageError(fmt::format("--resume {} and --out {} name different folders; DATA goes before --resume",
                                     resume_folder_, request_.out));
      }
      if (request_.out.empty() && !fs::exists(fs::path(resume_folder_) / "config.yaml"))
        throw Error(resume_folder_ + ": there is no run there to resume");
      request_.out = resume_folder_;
    });
  }

  std::string program_;
  CLI::App app_;
  Request request_;
  Command chosen_ = nullptr;
  std::vector<std::string> flag_overrides_;
  std::string resume_folder_;
  std::string shell_;
  bool verbose_ = false;
};

}  // namespace

int run_program(Program program, std::span<char*> arguments) {
  prepare_descriptors();
  std::ios::sync_with_stdio(false);
  // LLVM's OpenMP spins for 200 ms by default. On a busy machine, that takes the core from the thread being waited for.
  setenv("KMP_BLOCKTIME", "200us", 0);
  try {
    return Parser(program).run(arguments);
  } catch (const UsageError& error) {
    return give_up(error.what(), kWrongUsage);
  } catch (const std::exception& error) {
    return give_up(error.what(), kFailed);
  }
}

}  // namespace vit::cli
