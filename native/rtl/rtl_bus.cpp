#include "rtl_bus.h"

#include "Vringlock_sim.h"

namespace ringlock {
namespace {

// The most cycles that hdl/formal/axi_proof.sv allows the slave for any one handshake.
constexpr int kHandshakeCycles = 2;
constexpr int kFaultBits = 3;
// As in hdl/sim/ringlock_sim.sv.
constexpr uint32_t kBatchCycles = 8 * kBatchSamples;

class RtlBus final : public Bus {
 public:
  explicit RtlBus(uint32_t seed) {
    rtl_.seed_i = seed;
    rtl_.bready_i = rtl_.rready_i = 1;
    rtl_.wstrb_i = 0xf;
    rtl_.rst_ni = 0;
    run(16);
    rtl_.rst_ni = 1;
  }

  ~RtlBus() override {
    // Verilator finds a model's context through the thread, and another model may have been made since.
    Verilated::threadContextp(context_.get());
    rtl_.final();
  }

  uint32_t read(uint32_t offset) override {
    rtl_.araddr_i = SData(offset);
    rtl_.arvalid_i = 1;
    handshake(rtl_.arready_o);
    rtl_.arvalid_i = 0;
    handshake(rtl_.rvalid_o);
    return rtl_.rdata_o;
  }

  void write(uint32_t offset, uint32_t value) override {
    rtl_.awaddr_i = SData(offset);
    rtl_.wdata_i = value;
    rtl_.awvalid_i = rtl_.wvalid_i = 1;
    handshake(rtl_.awready_o);
    rtl_.awvalid_i = rtl_.wvalid_i = 0;
    handshake(rtl_.bvalid_o);
  }

  // Simulated time, so that a busy machine cannot make the block late.
  Seconds now() override { return Seconds(double(cycles_) / kClockHz); }
  void pause(uint32_t) override { run(8); }

  void inject(const RingFaults& faults) override {
    rtl_.faults_i = 0;
    for (uint32_t ring = 0; ring < kRings; ++ring) rtl_.faults_i |= uint32_t(faults[ring]) << (kFaultBits * ring);
    // The rest of this batch, one in which a run of equal samples may still end, and a whole clean one.
    run(3 * kBatchCycles);
  }

 private:
  void run(uint32_t cycles) {
    for (uint32_t cycle = 0; cycle < cycles; ++cycle) {
      rtl_.clk_i = 0;
      rtl_.eval();
      rtl_.clk_i = 1;
      rtl_.eval();
    }
    cycles_ += cycles;
  }

  // Runs through the clock edge at which `signal` is high.
  void handshake(const CData& signal) {
    for (int waited = 0; !signal; ++waited) {
      if (waited == kHandshakeCycles) throw std::runtime_error("the RTL did not answer on its AXI port");
      run(1);
    }
    run(1);
  }

  static std::unique_ptr<VerilatedContext> singleThreaded() {
    auto context = std::make_unique<VerilatedContext>();
    context->threads(1);
    return context;
  }

  const std::unique_ptr<VerilatedContext> context_ = singleThreaded();
  Vringlock_sim rtl_{context_.get()};
  uint64_t cycles_ = 0;
};

}  // namespace

std::unique_ptr<Bus> openRtlBus(uint32_t seed) { return std::make_unique<RtlBus>(seed); }

}  // namespace ringlock
