// The runner of a very small compiler: it fuses chains of a few unary ops, by running them tile by tile.
//
//     fusecost profile graph.json -o timings --runner build/chain_runner

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fusecost/runner.hpp>
#include <map>
#include <vector>

using Json = nlohmann::json;
using Function = float (*)(float);

constexpr std::size_t TILE = 1024;
const std::map<std::string, Function> FUNCTIONS = {{"Neg", [](float x) { return -x; }},
                                                   {"Relu", [](float x) { return std::max(x, 0.f); }},
                                                   {"Tanh", [](float x) { return std::tanh(x); }}};

std::vector<Function> compile(const Json& graph) {
  if (graph["outputs"].size() != 1) throw fusecost::CannotFuse("a chain has one result");
  std::vector<Function> chain;
  for (const Json& node : graph["nodes"]) {
    if (!FUNCTIONS.count(node["op"])) throw fusecost::CannotFuse("there is no code for " + node["op"].dump());
    chain.push_back(FUNCTIONS.at(node["op"]));
  }
  return chain;
}

double time_us(const Json& graph) {
  const std::vector<Function> chain = compile(graph);
  std::size_t count = 1;
  for (const std::size_t size : graph["tensors"][graph["outputs"][0].get<std::string>()]["shape"]) count *= size;
  std::vector<float> values(count, 0.5f);
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t first = 0; first < count; first += TILE) {
    float *begin = values.data() + first, *end = values.data() + std::min(first + TILE, count);
    for (const Function function : chain) std::transform(begin, end, begin, function);
  }
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

int main() { fusecost::answer_candidates(time_us); }
