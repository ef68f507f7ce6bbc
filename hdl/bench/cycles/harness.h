// Clocks ringlock_top and the reference together, under an AXI master that stalls at random, and compares them.
#pragma once

#include <verilated_syms.h>

#include <cstdio>
#include <cstring>
#include <random>

#include "Vringlock_top.h"
#include "reference.h"

namespace ringlock {

// A variable of probes.vlt.
class Probe {
 public:
  explicit Probe(const VerilatedVar& variable) : variable_(&variable) {}

  uint32_t get() const {
    uint32_t value = 0;
    std::memcpy(&value, variable_->datap(), variable_->entSize());
    return value;
  }
  void set(uint32_t value) const {
    value &= UINT32_MAX >> (32 - variable_->packed().elements());
    std::memcpy(variable_->datap(), &value, variable_->entSize());
  }

 private:
  const VerilatedVar* variable_;
};

class Harness {
 public:
  enum class Pace { kFree, kEven, kStill };

  Reference reference;
  Pace pace = Pace::kFree;
  uint32_t oddOnce = 0;  // Rings that make one more period at the next clock.
  uint64_t cycles = 0;

  Harness(VerilatedContext& context, std::optional<uint32_t> mutation) : context_(context) {
    if (mutation) probes("chosen_mutation", 1)[0].set(*mutation);
    top_.s_axi_awvalid = top_.s_axi_wvalid = top_.s_axi_arvalid = 0;
    top_.aresetn = 0;
    for (int cycle = 0; cycle < 8; ++cycle) edge({}, {});
    top_.aresetn = 1;
  }

  uint32_t any() { return uint32_t(random_()); }
  uint32_t below(uint32_t bound) { return any() % bound; }

  void idle(uint32_t count) {
    while (count-- > 0) tick({}, {});
  }
  void read(uint32_t address) { access({}, address); }
  void write(uint32_t address, uint32_t data) { access(Write{address, data}, {}); }

  // Returns once both are taken. Their answers are checked when they come.
  void access(std::optional<Write> write, std::optional<uint32_t> read) {
    if (write && below(8) == 0) {
      (below(2) ? top_.s_axi_awvalid : top_.s_axi_wvalid) = 1;
      idle(2);
    }
    while (write || read) {
      const bool written = top_.s_axi_awready, wasRead = top_.s_axi_arready;
      tick(write, read);
      if (written) write.reset();
      if (wasRead) read.reset();
    }
  }

  // One cycle is enough, even in the middle of accesses.
  void reset() {
    for (uint32_t left = below(4); left > 0; --left) tick(Write{kRegScratch, any()}, kRegId);
    top_.s_axi_bready = top_.s_axi_rready = top_.aresetn = 0;
    edge({}, {});
    top_.aresetn = 1;
    top_.s_axi_awvalid = top_.s_axi_wvalid = top_.s_axi_arvalid = 0;
    writeOpen_ = readOpen_ = writeDue_ = readDue_ = false;
  }

  // These move a counter on in both, by adding, so that an error that is already in the RTL's stays there.
  void skipCycles(uint32_t count) { add(cycle_, reference.sieve.cycle, count); }
  void skipPeriods(uint32_t ring, uint32_t count) { add(running_[ring], reference.sieve.running[ring], count); }
  void skipInRound(uint32_t count) { add(elapsed_, reference.elapsed, count); }
  void skipEvents() {
    add(windows_, reference.sieve.windows, any());
    add(sampled_, reference.sieve.sampled, any());
    add(faults_, reference.faults, any());
  }

 private:
  static void add(const Probe& probe, uint32_t& twin, uint32_t count) {
    probe.set(probe.get() + count);
    twin += count;
  }

  // In the order of their instances' names, which is that of the rings.
  std::vector<Probe> probes(const char* name, size_t count) {
    std::vector<Probe> found;
    for (const auto& [path, scope] : *context_.scopeNameMap()) {
      if (const VerilatedVar* variable = scope->varFind(name)) found.emplace_back(*variable);
    }
    if (found.size() != count) throw std::runtime_error(std::string("the RTL has the wrong number of ") + name);
    return found;
  }

  void expect(const char* what, uint32_t found, uint32_t wanted) const {
    if (found == wanted) return;
    std::printf("cycle %lu: %s is 0x%x, not 0x%x (the last read was of 0x%x)\n", cycles, what, found, wanted, lastRead_);
    std::exit(1);
  }

  void tick(std::optional<Write> write, std::optional<uint32_t> read) {
    // What is not on offer is noise.
    top_.s_axi_awaddr = SData(write ? write->address : below(kSpan));
    top_.s_axi_wdata = write ? write->data : any();
    top_.s_axi_wstrb = CData(write ? write->strobes : below(16));
    top_.s_axi_araddr = SData(read ? *read : below(kSpan));
    if (write) top_.s_axi_awvalid = top_.s_axi_wvalid = 1;
    top_.s_axi_arvalid = read.has_value();
    top_.s_axi_bready = below(4) != 0;
    top_.s_axi_rready = below(4) != 0;

    // An access is taken one cycle after it is offered to a channel with no answer open.
    expect("awready", top_.s_axi_awready, writeDue_);
    expect("wready", top_.s_axi_wready, writeDue_);
    expect("arready", top_.s_axi_arready, readDue_);
    expect("bvalid", top_.s_axi_bvalid, writeOpen_);
    expect("rvalid", top_.s_axi_rvalid, readOpen_);
    if (readOpen_ && answer_) expect("rdata", top_.s_axi_rdata, *answer_);
    expect("a response", top_.s_axi_bresp | top_.s_axi_rresp, 0);

    const bool written = writeDue_, wasRead = readDue_;
    if (wasRead) answer_ = reference.peek(lastRead_ = *read);
    writeDue_ = write && !written && !writeOpen_;
    readDue_ = read && !wasRead && !readOpen_;
    writeOpen_ = written || (writeOpen_ && !top_.s_axi_bready);
    readOpen_ = wasRead || (readOpen_ && !top_.s_axi_rready);
    edge(written ? write : std::nullopt, wasRead ? read : std::nullopt);
    if (written) top_.s_axi_awvalid = top_.s_axi_wvalid = 0;
    expect("the mixer's output", mixed_.get(), reference.random);
    // The low bits of a draw seldom decide it, so half of the draws are moved to where they do.
    if (const uint32_t size = reference.remaining(); size > 1 && below(2) == 0) {
      reference.random = (((1 + below(size - 1)) << kRandomBits) - 1) / size + below(2);
      mixed_.set(reference.random);
    }
  }

  void edge(std::optional<Write> write, std::optional<uint32_t> read) {
    PerRing periods{};
    const uint32_t noise = pace == Pace::kFree ? any() : pace == Pace::kEven ? any() & 0xeeeeeeee : 0;
    for (uint32_t ring = 0; ring < kRings; ++ring) {
      periods[ring] = (noise >> 4 * ring & 15) | (oddOnce >> ring & 1);
      phases_[ring] = (phases_[ring] + periods[ring]) % 16;
      driven_[ring].set(phases_[ring] ^ phases_[ring] >> 1);
    }
    oddOnce = 0;
    reference.clock(!top_.aresetn, periods, write, read);
    top_.aclk = 0;
    top_.eval();
    top_.aclk = 1;
    top_.eval();
    ++cycles;
    for (const Probe& enable : enables_) expect("a ring's enable", enable.get(), top_.aresetn);
  }

  VerilatedContext& context_;
  Vringlock_top top_{&context_};
  const std::vector<Probe> driven_ = probes("driven", kRings), enables_ = probes("enable_i", kRings);
  const std::vector<Probe> running_ = probes("running_q", kRings);
  const Probe cycle_ = probes("cycle_q", 1)[0], elapsed_ = probes("running_cycles_q", 1)[0];
  const Probe windows_ = probes("windows_q", 1)[0], sampled_ = probes("sampled_q", 1)[0];
  const Probe faults_ = probes("fault_count_q", 1)[0], mixed_ = probes("random_o", 1)[0];

  std::mt19937 random_{1};
  PerRing phases_{};
  bool writeDue_ = false, readDue_ = false, writeOpen_ = false, readOpen_ = false;
  std::optional<uint32_t> answer_;
  uint32_t lastRead_ = 0;
};

}  // namespace ringlock
