// Makes a CPU build of torch believe that it was built for CUDA. Otherwise autograd refuses fake CUDA tensors.

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/FakeGuardImpl.h>

#include <new>

struct BuiltHooks : at::CUDAHooksInterface {
    bool isBuilt() const override { return true; }
    bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

extern "C" void pretend_cuda(bool on) {
    static c10::impl::FakeGuardImpl<c10::DeviceType::CUDA> guard;
    c10::impl::device_guard_impl_registry[static_cast<int>(c10::DeviceType::CUDA)] = on ? &guard : nullptr;

    // torch makes its hooks once and keeps them, so they are replaced where they lie.
    void *hooks = const_cast<at::CUDAHooksInterface *>(&at::detail::getCUDAHooks());
    if (on) {
        new (hooks) BuiltHooks;
    } else {
        new (hooks) at::CUDAHooksInterface;
    }
}
