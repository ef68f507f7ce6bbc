// Answers behind a file, or a UIO device over plain RAM, as the block would. It names itself as the model, so the
// gateway's verdicts say `sim`.
#include <iostream>

#include "mapped_bus.h"
#include "model.h"

int main(int argc, char** argv) {
  using namespace ringlock;
  if (argc != 2) {
    std::cerr << "usage: ringlock-stand-in DEVICE_OR_FILE\n";
    return 2;
  }
  try {
    MappedBus memory(argv[1], MappedBus::Role::kDevice);
    Model model(memory, std::random_device()());
    std::cout << "ready" << std::endl;
    // Rounds come in runs, so it stays awake for a moment after each.
    for (Seconds awakeUntil{};;) {
      if (model.step()) awakeUntil = memory.now() + std::chrono::microseconds(500);
      else if (memory.now() < awakeUntil) std::this_thread::yield();
      else std::this_thread::sleep_for(std::chrono::microseconds(250));
    }
  } catch (const std::exception& error) {
    std::cerr << argv[1] << ": " << error.what() << '\n';
    return 1;
  }
}
