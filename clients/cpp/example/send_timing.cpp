// Sends one timing to a service that has a store, as a compiler would after it has run a kernel.
//
//     send_timing http://127.0.0.1:8000 graph.json DATASET TIME_US NODE...

#include <cstdlib>
#include <fstream>
#include <fusecost/client.hpp>
#include <iostream>

int main(int count, char** words) {
  if (count < 6) return std::cerr << "usage: send_timing URL GRAPH DATASET TIME_US NODE...\n", 2;
  try {
    fusecost::Settings settings;
    if (const char* token = std::getenv("FUSECOST_WRITE_TOKEN")) settings.token = token;
    fusecost::Client client(words[1], settings);
    fusecost::Graph graph(fusecost::Json::parse(std::ifstream(words[2])));
    const fusecost::Names nodes(words + 5, words + count);
    const auto receipt = client.send_timings(words[3], graph, {fusecost::timing(nodes, std::stod(words[4]))});
    for (const std::string& why : receipt.rejected) std::cerr << why << "\n";
    std::cout << "stored " << receipt.stored << "\n";
    return receipt.rejected.empty() ? 0 : 2;
  } catch (const std::exception& error) {
    return std::cerr << error.what() << "\n", 2;
  }
}
