//! How many requests a sender may have under way at once.
//!
//! That is the consumer's `concurrency`, unless the endpoint has shown that it is overloaded. Then the window is halved,
//! and grows again by one for each window's worth of deliveries, as TCP's does. It is plain data, owned by one sender.

/// The default is a window that the endpoint has not narrowed.
#[derive(Default)]
pub struct Window {
    limit: Option<usize>,
    /// The deliveries since the limit last changed.
    delivered: usize,
}

impl Window {
    pub fn size(&self, concurrency: usize) -> usize {
        self.limit.map_or(concurrency, |limit| limit.min(concurrency))
    }

    /// Halves the window after an overload among `crowd` requests. Those that fail together halve it only once.
    pub fn narrow(&mut self, crowd: usize) {
        self.limit = Some(self.size(crowd / 2).max(1));
        self.delivered = 0;
    }

    pub fn note_delivery(&mut self) {
        let Some(limit) = &mut self.limit else { return };
        self.delivered += 1;
        if self.delivered >= *limit {
            *limit += 1;
            self.delivered = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_halves_once_for_requests_that_fail_together_and_grows_back_step_by_step() {
        let mut window = Window::default();
        assert_eq!(window.size(64), 64);
        (0..10).for_each(|_| window.narrow(64));
        assert_eq!(window.size(64), 32);
        (0..32 + 33).for_each(|_| window.note_delivery());
        assert_eq!((window.size(64), window.size(8)), (34, 8));
        window.narrow(1);
        assert_eq!(window.size(64), 1);
    }
}
