#pragma once

#include "vit/classifier.h"
#include "vit/render.h"
#include "vit/sorting.h"

namespace vit::cli {

enum ExitStatus : uint8_t { kDone = 0, kFailed = 1, kWrongUsage = 2, kSomeUnreadable = 3, kSignalBase = 128 };

/// The flags of all the commands.
struct Request {
  LoadOptions load;  ///< Its config, runtime and progress also serve `train`.
  Format format = Format::text;
  std::string data;
  std::string split;
  std::string out;
  bool quiet = false;
  bool all_classes = false;
  bool submission = false;
  bool probabilities = false;
  bool resume = false;
  bool alone = false;
  bool clear = false;
  std::string command_line;
  std::string report;
  std::string explain;
  ExportFormat export_format = ExportFormat::onnx;
  std::vector<std::string> inputs;
  int top_k = 0;  ///< 0 for the format's default.
  double min_confidence = 0;
  std::string host = "127.0.0.1";
  std::optional<int> port;
  bool no_auth = false;
  std::string labels = "labels.csv";
  bool guess = false;
  bool unlabelled = false;
  int next = 0;
  Transfer transfer = Transfer::copy;
  bool dry_run = false;
  bool undo = false;
};

int run_train(const Request& request);
int run_eval(const Request& request);
int run_predict(const Request& request);
int run_audit(const Request& request);
int run_export(const Request& request);
int run_embed(const Request& request);
int run_serve(const Request& request);
int run_label(const Request& request);
int run_sort(const Request& request);
int run_info(const Request& request);
int run_runs(const Request& request);
int run_cache(const Request& request);

/// Prints the message, ends any other processes of the run, and returns `status`.
int give_up(std::string_view message, int status);

}  // namespace vit::cli
