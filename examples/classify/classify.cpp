// Names the class of each image: classify MODEL IMAGE...

#include <vit/classifier.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 3) throw vit::UsageError("usage: classify MODEL IMAGE...");
  const vit::Classifier classifier(argv[1]);
  const std::vector<vit::Picture> pictures(argv + 2, argv + argc);
  for (const vit::Prediction& prediction : classifier.predict_batch(pictures)) {
    if (!prediction.error.empty()) throw vit::Error(prediction.error);
    std::cout << prediction.top[0].label << '\t' << prediction.top[0].probability << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
