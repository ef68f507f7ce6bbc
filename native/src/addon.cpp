// The driver as a JavaScript class. app/verifier/addon.ts gives its types.
#define NODE_ADDON_API_CPP_EXCEPTIONS_ALL  // Turns what the driver throws into an Error.
#include <napi.h>

#include "driver.h"
#include "mapped_bus.h"
#include "sim_bus.h"
#ifdef RINGLOCK_RTL
#include "rtl_bus.h"
#endif

namespace ringlock {
namespace {

uint32_t toWord(Napi::Value value) { return value.As<Napi::Number>().Uint32Value(); }

std::unique_ptr<Bus> openBus(Napi::Object options) {
  const std::string kind = options.Get("kind").As<Napi::String>();
  if (kind == "sim") return std::make_unique<SimBus>(toWord(options.Get("seed")));
  if (kind == "rtl") {
#ifdef RINGLOCK_RTL
    return openRtlBus(toWord(options.Get("seed")));
#else
    throw std::runtime_error("the addon was built without the RTL; install Verilator and run npm run build");
#endif
  }
  const auto role = options.Get("observe").ToBoolean() ? MappedBus::Role::kObserver : MappedBus::Role::kOwner;
  return std::make_unique<MappedBus>(options.Get("path").As<Napi::String>(), role);
}

// A struct of words that lives in an Int32Array, so that a round crosses into C++ without a copy.
template <typename Words>
Words& viewOf(Napi::Value value) {
  auto array = value.As<Napi::Int32Array>();
  if (array.TypedArrayType() != napi_int32_array || array.ByteLength() != sizeof(Words)) {
    throw std::runtime_error("the addon was built from another version of Ringlock; run npm run build");
  }
  return *reinterpret_cast<Words*>(array.Data());
}

class Block : public Napi::ObjectWrap<Block> {
 public:
  static Napi::Function define(Napi::Env env) {
    return DefineClass(env, "Block",
                       {
                           InstanceMethod<&Block::identity>("identity"),
                           InstanceMethod<&Block::status>("status"),
                           InstanceMethod<&Block::arbitrate>("arbitrate"),
                           InstanceMethod<&Block::awaitWindow>("awaitWindow"),
                           InstanceMethod<&Block::setLimits>("setLimits"),
                           InstanceMethod<&Block::echo>("echo"),
                           InstanceMethod<&Block::readSamples>("readSamples"),
                           InstanceMethod<&Block::inject>("inject"),
                           InstanceMethod<&Block::close>("close"),
                       });
  }

  explicit Block(const Napi::CallbackInfo& call) : ObjectWrap(call) {
    const auto options = call[0].As<Napi::Object>();
    const Seconds timeout(options.Get("timeout").As<Napi::Number>().DoubleValue());
    driver_ = std::make_unique<Driver>(openBus(options), timeout);
  }

 private:
  Driver& driver() {
    if (!driver_) throw std::runtime_error("the block is closed");
    return *driver_;
  }

  Napi::Value identity(const Napi::CallbackInfo& call) {
    const Identity& identity = driver().identity();
    auto result = Napi::Object::New(call.Env());
    result["source"] = identity.source == kSourceFabric ? "hardware" : identity.source == kSourceRtl ? "rtl" : "sim";
    result["version"] =
        std::to_string(kVersionMajor.of(identity.version)) + "." + std::to_string(kVersionMinor.of(identity.version));
    result["build"] = identity.build;
    result["windowCycles"] = identity.windowCycles;
    result["sampleCycles"] = identity.sampleCycles;
    return result;
  }

  Napi::Value status(const Napi::CallbackInfo& call) {
    const Status status = driver().status();
    auto counts = Napi::Array::New(call.Env(), kRings);
    for (uint32_t ring = 0; ring < kRings; ++ring) counts[ring] = status.counts[ring];
    auto alarms = Napi::Object::New(call.Env());
    alarms["frequency"] = kAlarmsFrequency.of(status.alarms);
    alarms["repetition"] = kAlarmsRepetition.of(status.alarms);
    alarms["proportion"] = kAlarmsProportion.of(status.alarms);
    alarms["locked"] = kAlarmsLocked.of(status.alarms);
    auto result = Napi::Object::New(call.Env());
    result["windows"] = kHealthWindows.of(status.health);
    result["passing"] = kHealthPassing.of(status.health);
    result["counts"] = counts;
    result["alarms"] = alarms;
    result["busFaults"] = kFaultCount.of(status.fault);
    result["stalled"] = driver().stalled();
    return result;
  }

  Napi::Value arbitrate(const Napi::CallbackInfo& call) {
    return Napi::Boolean::New(call.Env(), driver().arbitrate(viewOf<Contest>(call[0]), viewOf<Arbitration>(call[1])));
  }

  void awaitWindow(const Napi::CallbackInfo&) { driver().awaitWindow(); }

  void setLimits(const Napi::CallbackInfo& call) {
    driver().setLimits(toWord(call[0]), toWord(call[1]), toWord(call[2]));
  }

  Napi::Value echo(const Napi::CallbackInfo& call) {
    return Napi::Number::New(call.Env(), driver().echo(toWord(call[0])));
  }

  Napi::Value readSamples(const Napi::CallbackInfo& call) {
    const auto samples = driver().readSamples(toWord(call[0]));
    return Napi::Buffer<uint8_t>::Copy(call.Env(), samples.data(), samples.size());
  }

  void inject(const Napi::CallbackInfo& call) {
    const auto numbers = call[0].As<Napi::Array>();
    RingFaults faults{};
    for (uint32_t ring = 0; ring < kRings; ++ring) faults[ring] = RingFault{toWord(numbers.Get(ring))};
    driver().inject(faults);
  }

  void close(const Napi::CallbackInfo&) { driver_.reset(); }

  std::unique_ptr<Driver> driver_;
};

// Nothing is static, so each worker thread may load the addon for itself.
Napi::Object initialise(Napi::Env env, Napi::Object exports) {
  exports["Block"] = Block::define(env);
  return exports;
}

}  // namespace
}  // namespace ringlock

using ringlock::initialise;
NODE_API_MODULE(ringlock, initialise)
