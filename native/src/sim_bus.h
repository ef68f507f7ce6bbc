#pragma once

#include "model.h"

namespace ringlock {

// The model in this process. It moves on whenever the driver looks for progress.
class SimBus final : public Bus {
 public:
  explicit SimBus(uint32_t seed) : model_(memory_, seed) {}

  uint32_t read(uint32_t offset) override {
    if (offset == kRegReply || offset == kRegHealth) model_.step();
    if (offset == kRegSampled) model_.takeSample();
    return memory_.read(offset);
  }
  void write(uint32_t offset, uint32_t value) override { memory_.write(offset, value); }
  void inject(const RingFaults& faults) override { model_.inject(faults); }

 private:
  class Memory final : public Bus {
   public:
    uint32_t read(uint32_t offset) override { return words_.at(offset / 4); }
    void write(uint32_t offset, uint32_t value) override { words_.at(offset / 4) = value; }

   private:
    std::array<uint32_t, kSpan / 4> words_{};
  };

  Memory memory_;
  Model model_;
};

}  // namespace ringlock
