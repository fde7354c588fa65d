//! The structures of `ggml-backend-impl.h`, which the bindings leave out.
//!
//! Each field has the name that it has there, and a test holds them to the pinned header.

use std::ffi::{c_char, c_int, c_void};

use llama_cpp_sys_2::{
    ggml_backend_buffer_t as Buffer, ggml_backend_buffer_type_t as BufferType,
    ggml_backend_dev_props, ggml_backend_dev_t as Device, ggml_backend_dev_type,
    ggml_backend_reg_t as Registry, ggml_backend_t as Backend, ggml_cgraph, ggml_guid_t,
    ggml_status, ggml_tensor as Tensor,
};

pub const API_VERSION: c_int = 3;

/// `GGML_N_TASKS_MAX`, with which a custom node runs on every thread.
pub const ALL_THREADS: c_int = -1;

/// An optional function that we leave out.
type Absent = Option<unsafe extern "C" fn()>;

/// Defines tables of functions, in which every function is left out by default.
macro_rules! tables {
    ($($table:ident as $c_name:literal { $($field:ident $(: fn($($argument:ty),*) $(-> $result:ty)?)?,)* })*) => {
        $(#[derive(Default)]
        #[repr(C)]
        pub struct $table {
            $(pub $field: tables!(@type $(fn($($argument),*) $(-> $result)?)?),)*
        })*

        /// Each table's name in C, and its fields.
        #[cfg(test)]
        pub const FIELDS: &[(&str, &[&str])] = &[$(($c_name, &[$(stringify!($field)),*])),*];
    };
    (@type) => { Absent };
    (@type fn($($argument:ty),*) $(-> $result:ty)?) => {
        Option<unsafe extern "C" fn($($argument),*) $(-> $result)?>
    };
}

tables! {
    BufferTypeFunctions as "ggml_backend_buffer_type_i" {
        get_name: fn(BufferType) -> *const c_char,
        alloc_buffer: fn(BufferType, usize) -> Buffer,
        alloc_buffer_n,
        get_alignment: fn(BufferType) -> usize,
        get_max_size,
        get_alloc_size: fn(BufferType, *const Tensor) -> usize,
        get_alloc_size_n,
        is_host,
    }
    BufferFunctions as "ggml_backend_buffer_i" {
        free_buffer: fn(Buffer),
        get_base: fn(Buffer) -> *mut c_void,
        init_tensor,
        memset_tensor,
        set_tensor: fn(Buffer, *mut Tensor, *const c_void, usize, usize),
        get_tensor: fn(Buffer, *const Tensor, *mut c_void, usize, usize),
        set_tensor_2d,
        get_tensor_2d,
        cpy_tensor,
        clear: fn(Buffer, u8),
        reset,
    }
    BackendFunctions as "ggml_backend_i" {
        get_name: fn(Backend) -> *const c_char,
        free: fn(Backend),
        set_tensor_async,
        get_tensor_async,
        set_tensor_2d_async,
        get_tensor_2d_async,
        cpy_tensor_async,
        synchronize,
        graph_plan_create,
        graph_plan_free,
        graph_plan_update,
        graph_plan_compute,
        graph_compute: fn(Backend, *mut ggml_cgraph) -> ggml_status,
        event_record,
        event_wait,
        graph_optimize,
    }
    DeviceFunctions as "ggml_backend_device_i" {
        get_name: fn(Device) -> *const c_char,
        get_description: fn(Device) -> *const c_char,
        get_memory: fn(Device, *mut usize, *mut usize),
        get_type: fn(Device) -> ggml_backend_dev_type,
        get_props: fn(Device, *mut ggml_backend_dev_props),
        init_backend: fn(Device, *const c_char) -> Backend,
        get_buffer_type: fn(Device) -> BufferType,
        get_host_buffer_type,
        buffer_from_host_ptr,
        supports_op: fn(Device, *const Tensor) -> bool,
        supports_buft: fn(Device, BufferType) -> bool,
        offload_op,
        event_new,
        event_free,
        event_synchronize,
    }
    RegistryFunctions as "ggml_backend_reg_i" {
        get_name: fn(Registry) -> *const c_char,
        get_device_count,
        get_device,
        get_proc_address: fn(Registry, *const c_char) -> *mut c_void,
    }
}

/// `ggml_backend_buffer_type`
#[repr(C)]
pub struct RawBufferType {
    pub iface: BufferTypeFunctions,
    pub device: Device,
    pub context: *mut c_void,
}

/// The start of `ggml_backend_buffer`. Only ggml makes one.
#[repr(C)]
pub struct RawBuffer {
    pub iface: BufferFunctions,
    pub buft: BufferType,
    pub context: *mut c_void,
}

/// `ggml_backend`
#[repr(C)]
pub struct RawBackend {
    pub guid: ggml_guid_t,
    pub iface: BackendFunctions,
    pub device: Device,
    pub context: *mut c_void,
}

/// `ggml_backend_device`
#[repr(C)]
pub struct RawDevice {
    pub iface: DeviceFunctions,
    pub reg: Registry,
    pub context: *mut c_void,
}

/// `ggml_backend_reg`
#[repr(C)]
pub struct RawRegistry {
    pub api_version: c_int,
    pub iface: RegistryFunctions,
    pub context: *mut c_void,
}

/// `ggml_custom_op_params` of `ggml-impl.h`
#[repr(C)]
pub struct CustomParameters {
    pub fun: unsafe extern "C" fn(*mut Tensor, c_int, c_int, *mut c_void),
    pub n_tasks: c_int,
    pub userdata: *mut c_void,
}

unsafe extern "C" {
    pub fn ggml_backend_buffer_init(
        buffer_type: BufferType,
        functions: BufferFunctions,
        context: *mut c_void,
        size: usize,
    ) -> Buffer;
}
