//! What a trace is made of. The probe and the command both compile this file.

macro_rules! numbered {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant,)+ }

        impl $name {
            /// In the order of their numbers.
            #[allow(dead_code)]
            pub const ALL: &[$name] = &[$($name::$variant,)+];
        }
    };
}

numbered! {
    /// What a thread does in one operation. Each has a step before it and a step after it.
    Op {
        /// Of an atomic, or of a path or variable. A swap that changes nothing is a read.
        Read,
        Write,
        /// An atomic addition or subtraction that may be a count of references.
        CountUp,
        CountDown,
        Start,
        /// The address is the number of the other thread.
        Spawn,
        Join,
        /// On a futex.
        Wait,
        Wake,
        Sleep,
        Yield,
        Clock,
        /// On descriptors.
        Poll,
        Receive,
        Send,
        /// The rest are no operations. A hold begins.
        Held,
        /// The address is the last step that another thread took: its thread in the upper half.
        Released,
        /// A thread waits in a deadlock. If for another's end, the address is that one's number plus one.
        Stuck,
        /// The address is the next return address of the site.
        Frame,
        /// The address is how many calls lie between the site and the project's own code.
        Distance,
    }
}

numbered! {
    /// How the scheduler's work ended. After any but the first two, it let the threads run freely.
    End {
        Finished,
        Deadlock,
        UnseenWait,
        UnseenWork,
        TooLong,
        TooManyThreads,
    }
}
